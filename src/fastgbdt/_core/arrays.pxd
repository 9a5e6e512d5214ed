# NumPy's C interface, which makes and reads a small array several times as fast as its Python one.
# A module that uses more of this than `address` must first call `import_array`.

from libc.stdint cimport int64_t

cdef struct Strided:  # a 2-D array
    char* data
    int64_t n_rows
    int64_t n_columns
    int64_t row_stride
    int64_t column_stride

cdef extern from *:
    """
    #define NPY_TARGET_VERSION NPY_2_0_API_VERSION
    #define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
    #include <numpy/arrayobject.h>
    """
    ctypedef struct PyArrayObject
    ctypedef Py_ssize_t npy_intp
    enum:
        NPY_DOUBLE, NPY_INT8, NPY_INT32, NPY_INT64, NPY_INTP, NPY_UINT8, NPY_UINT32, NPY_VOID
        NPY_NTYPES_LEGACY, NPY_QUICKSORT
    int import_array "PyArray_ImportNumPyAPI"() except -1
    bint PyArray_Check(object)
    bint PyArray_CheckExact(object)
    bint PyArray_ISCARRAY_RO(PyArrayObject*)
    bint PyArray_ISALIGNED(PyArrayObject*)
    bint PyArray_ISNOTSWAPPED(PyArrayObject*)
    bint PyArray_EquivTypenums(int, int)
    int PyArray_TYPE(PyArrayObject*)
    int PyArray_NDIM(PyArrayObject*)
    npy_intp PyArray_DIM(PyArrayObject*, int axis)
    npy_intp PyArray_STRIDE(PyArrayObject*, int axis)
    char* PyArray_BYTES(PyArrayObject*)
    object PyArray_SimpleNew(int n_dimensions, npy_intp* shape, int dtype)
    int PyArray_Sort(PyArrayObject*, int axis, int method) except -1


cdef inline object new_array(int64_t n_rows, int64_t n_columns, int dtype, bint flat=False):
    """Uninitialised and in C order. With `flat`, a single column has one dimension."""
    cdef npy_intp[2] shape = [n_rows, n_columns]
    return PyArray_SimpleNew(1 if flat and n_columns == 1 else 2, shape, dtype)


cdef inline char* address(array) noexcept:
    """Of what is known to be an array. Valid for as long as the caller holds it."""
    return PyArray_BYTES(<PyArrayObject*>array)


cdef inline void* packed(array, int dtype) except? NULL:
    """The address of an array of this type in C order, or NULL for None."""
    if array is None:
        return NULL
    if not (PyArray_Check(array) and PyArray_ISCARRAY_RO(<PyArrayObject*>array)
            and PyArray_EquivTypenums(PyArray_TYPE(<PyArrayObject*>array), dtype)):
        raise TypeError("A kernel was given an array of the wrong type or order.")
    return address(array)


cdef inline double* doubles(array) except? NULL:
    return <double*>packed(array, NPY_DOUBLE)


cdef inline int64_t length(array, int axis=0) except -1:
    if not PyArray_Check(array) or axis >= PyArray_NDIM(<PyArrayObject*>array):
        raise TypeError(f"A kernel needs an array of over {axis} dimensions.")
    return PyArray_DIM(<PyArrayObject*>array, axis)


cdef inline Strided strided(array) except *:
    """Valid for as long as the caller holds the array."""
    cdef PyArrayObject* fields = <PyArrayObject*>array
    if not PyArray_Check(array):
        raise TypeError(f"Expected a NumPy array, not a {type(array).__name__}.")
    if PyArray_NDIM(fields) != 2:
        raise ValueError(f"Expected an array of 2 dimensions, but it has {PyArray_NDIM(fields)}.")
    return Strided(
        PyArray_BYTES(fields), PyArray_DIM(fields, 0), PyArray_DIM(fields, 1),
        PyArray_STRIDE(fields, 0), PyArray_STRIDE(fields, 1),
    )
