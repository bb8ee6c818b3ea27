# The SYCL plug-in.
