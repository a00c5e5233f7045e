"""What the `opencl` and `sycl` back ends share, since both run on OpenCL's drivers."""
