"""Limits matloom's threads, along with NumPy's, for one block of code."""

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import matloom

matloom.set_num_threads(4)
a = np.ones((512, 512))
with threadpool_limits(limits=1, user_api="blas"):
    print("inside:", {pool["internal_api"]: pool["num_threads"] for pool in threadpool_info()})
    matloom.matmul(a, a)
print("after:", matloom.get_num_threads())
