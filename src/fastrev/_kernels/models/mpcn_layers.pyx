"""Packs MPCN's weights for its kernels, and unpacks their gradients."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memset

import numpy as np

from fastrev._kernels.common.arrays import require

cdef enum:
    CACHE_LINE_BYTES = 64
    N_SHARED = 7  # the parameters that come before the pointers' own


cdef class Memory:
    """Hands out memory that starts on a cache line, is not cleared, and lasts as long as this."""

    def __cinit__(self):
        self.blocks = []

    cdef char *take_bytes(self, int64_t n_bytes) except NULL:
        block = PyByteArray_FromStringAndSize(NULL, n_bytes + CACHE_LINE_BYTES)
        self.blocks.append(block)
        cdef char *start = PyByteArray_AS_STRING(block)
        return start + (-<uintptr_t>start) % CACHE_LINE_BYTES

    cdef vec *take(self, int64_t n_vectors) except NULL:
        return <vec *>self.take_bytes(n_vectors * sizeof(vec))

    cdef array(self, int64_t n_rows, int64_t vectors):
        """The same as an array of floats, which may outlast this."""
        cdef char *start = <char *>self.take(n_rows * vectors)
        block = self.blocks[len(self.blocks) - 1]
        shape = n_rows, vectors * LANES
        return np.ndarray(shape, np.float32, block, start - PyByteArray_AS_STRING(block))

    cdef Table table(self, const float[:, ::1] rows) except *:
        require(rows is not None and rows.shape[1], "a table is missing")
        cdef int64_t width = rows.shape[1]
        cdef int64_t first_copied = max(0, rows.shape[0] - LANES)
        cdef vec *copied = self.take(width + 1)
        memset(copied, 0, (width + 1) * sizeof(vec))
        memcpy(copied, &rows[first_copied, 0], (rows.shape[0] - first_copied) * rows.strides[0])
        self.blocks.append(rows)
        return Table(&rows[0, 0], rows.shape[0], width, first_copied, <const float *>copied)

    cdef Attention attention(self, int64_t longest, int64_t key_vectors) except *:
        """Room for two reviews. The item's keys are to follow the user's."""
        cdef Attention room
        memset(&room, 0, sizeof(room))
        room.keys[0] = self.take((2 * longest + LANES) * key_vectors)
        for side in range(2):
            room.means[side] = self.take(key_vectors)
            room.weights[side] = self.take(vectors_for(longest))
        return room


cdef class Weights:
    """A padded copy of MPCN's dense weights."""

    def __cinit__(self, parameters):
        cdef int64_t n_pointers = (len(parameters) - N_SHARED) // 2
        require(1 <= n_pointers <= MOST_POINTERS, "too many pointers, or none")
        gate, gate_bias, summary, summary_bias, factors, linear, constant = parameters[:N_SHARED]
        n_factors, depth = gate.shape
        rank = factors.shape[1]
        shapes = [(n_factors, depth), (n_factors,), (depth, n_factors * (n_pointers + 1)), (depth,)]
        shapes += [(2 * depth, rank), (1, 2 * depth), (1,)]
        shapes += [(n_factors, n_factors), (n_factors, depth)] * n_pointers
        require(gate.size and [x.shape for x in parameters] == shapes, "the layers do not fit")

        self.memory = Memory()
        self.factors = factors
        cdef Layers *net = &self.layers
        net.n_pointers = n_pointers
        net.depth_vectors = vectors_for(depth)
        net.key_vectors = vectors_for(n_factors)
        net.gate = self.packed(gate, gate_bias, 1)
        for pointer in range(n_pointers):
            net.review_keys[pointer] = self.packed(parameters[N_SHARED + 2 * pointer], None, 1)
            net.word_keys[pointer] = self.packed(parameters[N_SHARED + 2 * pointer + 1], None, 1)
        net.summary = self.packed(summary, summary_bias, n_pointers + 1)
        machine_bias = np.zeros(rank + 1, np.float32)
        machine_bias[rank:] = constant
        net.machine = self.packed(np.concatenate([factors.T, linear]), machine_bias, 2)
        net.squares = self.packed(np.square(factors).sum(1)[None], None, 2)

    cdef Layer packed(self, weight, bias, int64_t n_parts) except *:
        """A layer whose input is `n_parts` equal parts, each of which is padded."""
        cdef const float[:, :] matrix = weight
        cdef const float[:] offsets = bias
        cdef int64_t width = matrix.shape[1] // n_parts
        cdef int64_t padded_width = vectors_for(width) * LANES
        cdef Layer layer
        layer.n_inputs = (n_parts - 1) * padded_width + width
        layer.n_outputs = matrix.shape[0]
        layer.in_vectors = vectors_for(layer.n_inputs)
        layer.out_vectors = vectors_for(layer.n_outputs)
        layer.gradient_at = self.gradient_vectors
        self.gradient_vectors += layer.n_outputs * layer.in_vectors + layer.out_vectors

        cdef int64_t size = layer.in_vectors * layer.out_vectors * LANES
        cdef vec *zeros = self.memory.take(2 * size + layer.out_vectors)
        memset(zeros, 0, (2 * size + layer.out_vectors) * sizeof(vec))
        layer.by_input = zeros
        layer.by_output = zeros + size
        layer.bias = zeros + 2 * size
        cdef int64_t o, part, k, i
        cdef float w
        for o in range(layer.n_outputs):
            if bias is not None:
                (<float *>layer.bias)[o] = offsets[o]
            for part in range(n_parts):
                for k in range(width):
                    w = matrix[o, part * width + k]
                    i = part * padded_width + k
                    (<float *>layer.by_input)[i * layer.out_vectors * LANES + o] = w
                    (<float *>layer.by_output)[o * layer.in_vectors * LANES + i] = w
        return layer

    cdef unpacked(self, gradient, Layer layer, int64_t width, int64_t n_parts):
        """A layer's part of a flat gradient, as its weight's and its bias's, without padding."""
        cdef int64_t first = layer.gradient_at * LANES
        cdef int64_t end = first + layer.n_outputs * layer.in_vectors * LANES
        weight = gradient[first:end].reshape(layer.n_outputs, n_parts, -1)[:, :, :width].copy()
        return weight.reshape(layer.n_outputs, -1), gradient[end : end + layer.n_outputs]

    cdef list gradients(self, gradient):
        """The gradient of each parameter, from a flat one that has the layers' layout."""
        cdef Layers *net = &self.layers
        cdef int64_t depth = net.gate.n_inputs
        cdef int64_t n_factors = net.gate.n_outputs
        cdef int64_t rank = net.machine.n_outputs - 1
        machine, machine_bias = self.unpacked(gradient, net.machine, depth, 2)
        squares, _ = self.unpacked(gradient, net.squares, depth, 2)
        parts = [
            *self.unpacked(gradient, net.gate, depth, 1),
            *self.unpacked(gradient, net.summary, n_factors, net.n_pointers + 1),
            2 * self.factors * squares.T + machine[:rank].T,
            machine[rank:],
            machine_bias[rank:],
        ]
        for pointer in range(net.n_pointers):
            parts.append(self.unpacked(gradient, net.review_keys[pointer], n_factors, 1)[0])
            parts.append(self.unpacked(gradient, net.word_keys[pointer], depth, 1)[0])
        return parts
