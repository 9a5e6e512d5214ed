from fastgbdt._core.predict_data cimport Job
from fastgbdt._core.predict_plan cimport Layout

cdef int run_plan(const Job* job, const Layout* layout, int n_threads) except -1
