/* Runs a parsed kernel, one thread after another. */
#include "lab.h"

char *resolve(Block *memory, uint64_t address, uint64_t size) {
    for (Block *b = memory; b; b = b->next)
        if (address >= b->address && size <= b->size && address - b->address <= b->size - size)
            return b->bytes + (address - b->address);
    return NULL;
}

static uint64_t source(const Instruction *in, const uint64_t *registers, int n) {
    uint64_t value = registers[in->operands[n].reg] + in->operands[n].constant;
    if (in->bits == 64) return value;
    return in->is_signed ? (uint64_t)(int32_t)value : (uint32_t)value;
}

static uint64_t compute(const Instruction *in, const uint64_t *registers) {
    uint64_t a = source(in, registers, 1), b = source(in, registers, 2);
    bool less = in->is_signed ? (int64_t)a < (int64_t)b : a < b;
    switch (in->opcode) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: case MUL_WIDE: return a * b;
    case MAD: case MAD_WIDE: return a * b + registers[in->operands[3].reg] + in->operands[3].constant;
    case AND: return a & b;
    case OR: return a | b;
    case XOR: return a ^ b;
    case SHL: return (uint32_t)b < 64 ? a << (uint32_t)b : 0;
    case SHR:
        if (in->is_signed) return (int64_t)a >> ((uint32_t)b < 64 ? (uint32_t)b : 63);
        return (uint32_t)b < 64 ? a >> (uint32_t)b : 0;
    case SET_EQ: return a == b;
    case SET_NE: return a != b;
    case SET_LT: return less;
    case SET_LE: return less || a == b;
    case SET_GT: return !less && a != b;
    case SET_GE: return !less;
    default: return a;
    }
}

/* `stored` is left at the last word that the thread wrote. */
static int run_thread(const Kernel *kernel, uint64_t *registers, void **arguments, Block *memory,
                      char **stored) {
    for (int next = 0; next < kernel->length;) {
        const Instruction *in = kernel->code + next++;
        if (in->guard && !registers[in->guard] != in->negated) continue;
        uint64_t *target = registers + in->operands[0].reg, size = in->bits / 8;
        if (in->opcode == RET) break;
        if (in->opcode == BRA) {
            next = in->operands[0].constant;
        } else if (in->opcode == LD_PARAM) {
            memcpy(target, arguments[in->operands[1].constant], size);
        } else if (in->opcode == LD_GLOBAL || in->opcode == ST_GLOBAL) {
            const Operand *at = in->operands + (in->opcode == LD_GLOBAL);
            uint64_t address = registers[at->reg] + at->constant, value = source(in, registers, 1);
            char *bytes = resolve(memory, address, size);
            REQUIRE(bytes, ILLEGAL_ADDRESS);
            REQUIRE(address % size == 0, MISALIGNED_ADDRESS);
            if (in->opcode == LD_GLOBAL) memcpy(target, bytes, size);
            else *stored = memcpy(bytes, &value, size);
        } else {
            *target = compute(in, registers);
        }
    }
    return 0;
}

static bool advance(uint64_t index[3], const unsigned size[3]) {
    for (int axis = 0; axis < 3; axis++) {
        if (++index[axis] < size[axis]) return true;
        index[axis] = 0;
    }
    return false;
}

/* A faulty GPU gets one bit of one word wrong, so only a check of every word finds it. */
int run_kernel(const Kernel *kernel, const unsigned grid[3], const unsigned block[3],
               void **arguments, Block *memory, bool faulty) {
    uint64_t registers[MAX_NAMES] = {0};
    char *stored = NULL;
    for (int axis = 0; axis < 3; axis++)
        registers[NTID + axis] = block[axis], registers[NCTAID + axis] = grid[axis];
    do TRY(run_thread(kernel, registers, arguments, memory, &stored));
    while (advance(registers + TID, block) || advance(registers + CTAID, grid));
    if (faulty && stored) *stored ^= 0x10;
    return 0;
}
