"""What the Caffe and Darknet front ends share: files, layer records, registries and lowering."""
