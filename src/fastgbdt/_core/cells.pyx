"""The loops over cells that NumPy has no call for: dicts, Python objects and Arrow text."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

import numpy as np

cdef object empty = np.empty


def encode_records(list records, tuple plan):
    """Dicts as matrix rows, following `Schema.row_plan`.

    Returns None on anything amiss, which the general reader then handles or explains.
    """
    matrix = empty((len(records), len(plan)))
    cdef double[:, ::1] out = matrix
    cdef Py_ssize_t row, i
    cdef tuple step
    try:
        for row in range(out.shape[0]):
            record = records[row]
            if type(record) is not dict:
                return None
            for i in range(len(plan)):
                step = <tuple>plan[i]
                out[row, i] = encode_cell((<dict>record)[step[0]], step)
    except (KeyError, ValueError, OverflowError):
        return None
    return matrix


cdef inline double encode_cell(object value, tuple step) except? -1:
    if value is None:
        return NAN
    if step[1] is True:
        if isinstance(value, float) or type(value) is int or type(value) is bool:
            return value
    elif step[2] is not None and (type(value) is str or type(value) is int):
        code = (<dict>step[2]).get(value)
        if code is not None:
            return code
    if isinstance(value, (list, tuple)) or (type(value) is not str and getattr(value, "ndim", 0)):
        raise ValueError("a whole column")
    return step[3].encode(value)


def factorize_objects(list objects):
    """Each object's place among the distinct ones, and those. None and NaN get -1."""
    result = empty(len(objects), np.int32)
    cdef int32_t[::1] codes = result
    cdef dict places = {}
    cdef Py_ssize_t i
    for i in range(codes.shape[0]):
        value = objects[i]
        if value is None or (type(value) is float and <double>value != <double>value):
            codes[i] = -1
            continue
        place = places.get(value)
        if place is None:
            place = places[value] = len(places)
        codes[i] = place
    return result, list(places)


# The structures of Arrow's C data and C stream interfaces.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const uint8_t** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    void* get_last_error
    void* release
    void* private_data

cdef enum Layout:
    OFFSETS32
    OFFSETS64
    VIEWS

cdef struct Text:
    const uint8_t* start  # NULL in an empty slot
    int64_t size
    uint64_t head  # the first and last 8 bytes, which settle equality up to 16 bytes
    uint64_t tail
    int64_t code


cdef class Chunk:
    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


cdef uint64_t[9] FIRST_BYTES  # masks, whatever the byte order
for _size in range(9):
    memcpy(&FIRST_BYTES[_size], b"\xff\xff\xff\xff\xff\xff\xff\xff", _size)


cdef inline uint64_t load_word(const uint8_t* start) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, start, 8)
    return word


cdef inline Text make_text(const uint8_t* start, int64_t size, bint may_overread) noexcept nogil:
    """Reading 8 bytes and masking avoids a branch on the size, which would be unpredictable."""
    cdef Text text
    cdef uint64_t mask = FIRST_BYTES[min(size, 8)]
    cdef uint64_t word = 0
    text.start = start if start != NULL else <const uint8_t*>FIRST_BYTES
    text.size = size
    if may_overread or size >= 8:
        text.head = load_word(start) & mask
        text.tail = load_word(start + max(size, 8) - 8) & mask
    else:
        memcpy(&word, text.start, size)
        text.head = text.tail = word
    return text


cdef inline Text text_at(const ArrowArray* array, Layout layout, int64_t i) noexcept nogil:
    cdef const int32_t* narrow = <const int32_t*>array.buffers[1]
    cdef const int64_t* wide = <const int64_t*>array.buffers[1]
    cdef int64_t start, end, limit, last = array.offset + array.length
    if layout == VIEWS:  # size, then either 12 bytes of text or a prefix, a buffer and an offset
        narrow += 4 * i
        if narrow[0] <= 12:
            return make_text(<const uint8_t*>(narrow + 1), narrow[0], True)
        return make_text(array.buffers[2 + narrow[2]] + narrow[3], narrow[0], True)
    if layout == OFFSETS32:
        start, end, limit = narrow[i], narrow[i + 1], narrow[last]
    else:
        start, end, limit = wide[i], wide[i + 1], wide[last]
    return make_text(array.buffers[2] + start, end - start, start + 8 <= limit)


cdef inline uint64_t stir(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 32)


cdef inline Text* find_slot(Text* slots, int bits, const Text* text) noexcept nogil:
    cdef uint64_t state = stir(text.size, text.head)
    cdef int64_t at = 8
    cdef Text* slot
    while at < text.size - 8:
        state = stir(state, load_word(text.start + at))
        at += 8
    at = ((state + text.tail) * 0xBF58476D1CE4E5B9ULL) >> (64 - bits)
    while True:
        slot = slots + at
        if slot.start == NULL or (
            slot.head == text.head
            and slot.tail == text.tail
            and slot.size == text.size
            and (text.size <= 16 or memcmp(slot.start, text.start, text.size) == 0)
        ):
            return slot
        at = (at + 1) & ((<int64_t>1 << bits) - 1)


cdef class TextSet:
    """An open-addressed set of texts, which point into the chunks that they were first met in."""

    cdef Text* slots
    cdef int bits
    cdef int64_t size

    def __dealloc__(self):
        free(self.slots)

    cdef int resize(self, int bits) except -1 nogil:
        cdef Text* slots = <Text*>calloc(<int64_t>1 << bits, sizeof(Text))
        cdef int64_t i
        if slots == NULL:
            raise MemoryError()
        for i in range(<int64_t>1 << self.bits if self.slots != NULL else 0):
            if self.slots[i].start != NULL:
                find_slot(slots, bits, self.slots + i)[0] = self.slots[i]
        free(self.slots)
        self.slots, self.bits = slots, bits
        return 0

    cdef int add(self, const ArrowArray* array, Layout layout, int32_t* codes) except -1 nogil:
        cdef const uint8_t* valid = array.buffers[0] if array.null_count else NULL
        cdef Text text
        cdef Text* slot
        cdef int64_t row, i
        for row in range(array.length):
            i = array.offset + row
            if valid != NULL and not (valid[i >> 3] >> (i & 7)) & 1:
                codes[row] = -1
                continue
            text = text_at(array, layout, i)
            slot = find_slot(self.slots, self.bits, &text)
            if slot.start != NULL:
                codes[row] = slot.code
                continue
            text.code = codes[row] = self.size
            slot[0] = text
            self.size += 1
            # A small set is kept nearly empty, as a collision costs a mispredicted branch.
            if self.size * (16 if self.bits < 16 else 2) > <int64_t>1 << self.bits:
                self.resize(self.bits + 1)
        return 0

    cdef list texts(self):
        cdef list texts = [None] * self.size
        cdef Text* slot
        cdef int64_t i
        for i in range(<int64_t>1 << self.bits):
            slot = self.slots + i
            if slot.start != NULL:
                texts[slot.code] = PyUnicode_DecodeUTF8(<const char*>slot.start, slot.size, NULL)
        return texts


def factorize_text(column, int64_t n_rows):
    """`factorize_objects` for a column of text that speaks Arrow's C stream interface."""
    capsule = column.__arrow_c_stream__()
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream"
    )
    cdef Layout layout = read_layout(stream)
    result = empty(n_rows, np.int32)
    cdef int32_t[::1] codes = result
    cdef TextSet seen = TextSet()
    cdef list chunks = []  # kept until the texts are copied out
    cdef Chunk chunk
    cdef int64_t done = 0
    seen.resize(8)
    while done < n_rows:
        chunk = Chunk()
        chunks.append(chunk)
        if (
            stream.get_next(stream, &chunk.array)
            or chunk.array.release == NULL
            or chunk.array.length > n_rows - done
        ):
            raise RuntimeError("An Arrow stream did not hold the rows that it announced.")
        with nogil:
            seen.add(&chunk.array, layout, &codes[done])
        done += chunk.array.length
    return result, seen.texts()


cdef Layout read_layout(ArrowArrayStream* stream) except *:
    cdef ArrowSchema schema
    if stream.get_schema(stream, &schema):
        raise RuntimeError("An Arrow stream did not give its type.")
    cdef bytes code = schema.format
    schema.release(&schema)
    return {b"u": OFFSETS32, b"U": OFFSETS64, b"vu": VIEWS}[code]
