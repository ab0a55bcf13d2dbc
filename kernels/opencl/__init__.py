"""The OpenCL backend. Importing any module in here imports PyOpenCL."""
