"""The layers and fields that OpenCV 4's Caffe reader added. opencv_detection.py has the rest."""

from ortops.converter.frontends.common.registry import caffe_layer

opencv = caffe_layer.dialect("opencv")
