// Kernels that only push, with records on either side of each width at which the code changes.
#include <hoststream/writer.cuh>

template <class Word, unsigned Count>
struct Record {
  Word words[Count];
};

template <class Word, unsigned Count>
__global__ void push_made(hoststream::Writer<Record<Word, Count>> out) {
  Record<Word, Count> record;
  for (unsigned i = 0; i < Count; ++i) record.words[i] = (threadIdx.x ^ i) * (blockIdx.x + i);
  out.push(record);
}

template <class Word, unsigned Count>
__global__ void push_loaded(hoststream::Writer<Record<Word, Count>> out,
                            const Record<Word, Count>* records) {
  out.push(records[threadIdx.x]);
}

template <class Word, unsigned Count>
__global__ void push_relaxed(hoststream::Writer<Record<Word, Count>> out,
                             const Record<Word, Count>* records) {
  out.push_relaxed(records[threadIdx.x]);
}
template __global__ void push_relaxed(hoststream::Writer<Record<char, 23>>,
                                      const Record<char, 23>*);
template __global__ void push_relaxed(hoststream::Writer<Record<double, 3>>,
                                      const Record<double, 3>*);

#define SHAPE(Word, Count)                                                      \
  template __global__ void push_made(hoststream::Writer<Record<Word, Count>>);  \
  template __global__ void push_loaded(hoststream::Writer<Record<Word, Count>>, \
                                       const Record<Word, Count>*);

SHAPE(char, 16)
SHAPE(char, 127)
SHAPE(int, 16)
SHAPE(int, 17)
SHAPE(double, 32)
SHAPE(double, 512)
