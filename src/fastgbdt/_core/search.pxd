from fastgbdt._core.growing cimport Bud, Cut, Growth, Scratch

# Replace `best` by any better cut of the feature between its bins or, `inside`, through them.
cdef void search_feature(const Growth* growth, const Bud* bud, int index, bint inside, Cut* best,
                         Scratch* scratch) noexcept nogil
# Turn the winning cut into the bud's split and left sums.
cdef void settle_split(const Growth* growth, Bud* bud, Cut cut, Scratch* scratch) noexcept nogil
