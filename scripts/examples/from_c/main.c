/* Calls an exported function from C, with no header or library of TVM.
 *
 *     tvmscript-tx export saxpy.py -o saxpy.o
 *     cc main.c saxpy.o -o saxpy -lm -pthread && ./saxpy
 */
#include <stdint.h>
#include <stdio.h>

typedef struct { /* DLPack's DLTensor */
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t dtype_code, dtype_bits;
    uint16_t dtype_lanes;
    int64_t *shape, *strides; /* No strides means compact. */
    uint64_t byte_offset;
} Tensor;

typedef struct { /* TVM-FFI's TVMFFIAny */
    int32_t type_index;
    uint32_t zero;
    union { int64_t integer; double real; void *pointer; } value;
} Any;

enum { ANY_FLOAT = 3, ANY_TENSOR = 7, DEVICE_CPU = 1, DTYPE_FLOAT = 2 };

int __tvm_ffi_saxpy(void *self, const Any *args, int32_t count, Any *result);

/* A call that fails reports here, if the program defines this function, and returns -1. */
void TVMFFIErrorSetRaisedFromCStr(const char *kind, const char *message) {
    printf("%s: %s\n", kind, message);
}

static Tensor vector(float *data, int64_t *length) {
    return (Tensor){.data = data, .device_type = DEVICE_CPU, .ndim = 1, .shape = length,
                    .dtype_code = DTYPE_FLOAT, .dtype_bits = 32, .dtype_lanes = 1};
}

int main(void) {
    float x[] = {1, 2, 3}, y[] = {10, 20, 30};
    int64_t x_length = 3, y_length = 3;
    Tensor X = vector(x, &x_length), Y = vector(y, &y_length);
    Any args[] = {{ANY_FLOAT, 0, {.real = 2}}, {ANY_TENSOR, 0, {.pointer = &X}}, {ANY_TENSOR, 0, {.pointer = &Y}}};
    Any result = {0};

    if (__tvm_ffi_saxpy(NULL, args, 3, &result) != 0) return 1;
    printf("%g %g %g\n", y[0], y[1], y[2]);

    y_length = 2; /* The sizes now disagree, so this call is refused. */
    return __tvm_ffi_saxpy(NULL, args, 3, &result) == -1 ? 0 : 1;
}
