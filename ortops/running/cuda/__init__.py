"""Run a model on an NVIDIA GPU as recorded CUDA graphs, with copies that overlap the work."""
