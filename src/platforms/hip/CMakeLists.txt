# The HIP plug-in.
