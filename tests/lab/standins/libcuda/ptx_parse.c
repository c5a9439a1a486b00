/* Reads the integer subset of PTX. Like ptxas, it wants registers declared and of the right width. */
#include "lab.h"
#include <ctype.h>

#define VALID(condition) REQUIRE(condition, INVALID_PTX)

/* An operand is a d(estination), s(ource), 32-bit n(umber), p(redicate), a(ddress), k(ernel
   parameter) or l(abel). Capitals are twice as wide as the type. `kinds` start the valid types. */
static const struct { const char *name, *kinds, *operands; Opcode opcode; } FORMS[] = {
    {"mov", "bus", "ds", MOV},
    {"cvta.to.global", "u", "ds", MOV},     {"cvta.global", "u", "ds", MOV},
    {"cvt.u64", "us", "Ds", CVT},           {"cvt.s64", "us", "Ds", CVT},
    {"add", "us", "dss", ADD},              {"sub", "us", "dss", SUB},
    {"mul.lo", "us", "dss", MUL},           {"mul.wide", "us", "Dss", MUL_WIDE},
    {"mad.lo", "us", "dsss", MAD},          {"mad.wide", "us", "DssS", MAD_WIDE},
    {"and", "b", "dss", AND},               {"or", "b", "dss", OR},
    {"xor", "b", "dss", XOR},
    {"shl", "b", "dsn", SHL},               {"shr", "bus", "dsn", SHR},
    {"setp.eq", "bus", "pss", SET_EQ},      {"setp.ne", "bus", "pss", SET_NE},
    {"setp.lt", "us", "pss", SET_LT},       {"setp.le", "us", "pss", SET_LE},
    {"setp.gt", "us", "pss", SET_GT},       {"setp.ge", "us", "pss", SET_GE},
    {"ld.param", "bus", "dk", LD_PARAM},    {"ld.global", "bus", "da", LD_GLOBAL},
    {"st.global", "bus", "as", ST_GLOBAL},
    {"bra", "", "l", BRA},                  {"bra.uni", "", "l", BRA},
    {"ret", "", "", RET},                   {"exit", "", "", RET},
};

static __thread const char *rest, *token;

static bool in_word(char c) { return c && (isalnum(c) || strchr("_$%.", c)); }

/* Returns the current token and moves to the next, which is "" at the end. */
static const char *take(void) {
    for (;;) {
        rest += strspn(rest, " \t\r\n");
        if (!strncmp(rest, "//", 2)) rest += strcspn(rest, "\n");
        else if (!strncmp(rest, "/*", 2) && strstr(rest, "*/")) rest = strstr(rest, "*/") + 2;
        else break;
    }
    size_t length = *rest ? 1 : 0;
    while (in_word(*rest) && in_word(rest[length])) length++;
    const char *taken = token;
    token = strndup(rest, length);
    rest += length;
    return taken;
}

static bool accept(const char *word) { return !strcmp(token, word) && take(); }

static int find(const Names *names, const char *name) {
    for (int i = 0; i < names->count; i++)
        if (!strcmp(names->entries[i].name, name)) return i;
    return -1;
}

static int declare(Names *names, const char *name, int value) {
    VALID(value >= 0 && find(names, name) < 0 && names->count < MAX_NAMES && strlen(name) < 64);
    strcpy(names->entries[names->count].name, name);
    names->entries[names->count++].value = value;
    return 0;
}

/* The width of a type such as .u32, or -1. */
static int width(const char *type, const char *kinds) {
    if (strlen(type) != 4 || *type != '.' || !strchr(kinds, type[1])) return -1;
    return !strcmp(type + 2, "32") ? 32 : !strcmp(type + 2, "64") ? 64 : -1;
}

static int number(uint64_t *value) {
    bool negative = accept("-");
    char *end;
    VALID(isdigit(*token));
    *value = strtoull(take(), &end, 0) * (negative ? -1 : 1);
    VALID(!*end || !strcmp(end, "U"));
    return 0;
}

static int reg(Kernel *kernel, int bits, bool special_too, int *index) {
    *index = find(&kernel->registers, take());
    VALID(*index > (special_too ? 0 : NCTAID + 2));
    VALID(kernel->registers.entries[*index].value == bits);
    return 0;
}

static int operand(Kernel *kernel, Instruction *in, char role, Operand *out) {
    int bits = role == 'p' ? 1 : role == 'n' ? 32 : isupper(role) ? 2 * in->bits : in->bits;
    if (role == 'l') {
        in->label = take();
    } else if (role == 'k') {
        VALID(accept("["));
        int index = find(&kernel->parameters, take());
        VALID(index >= 0 && bits <= kernel->parameters.entries[index].value && accept("]"));
        out->constant = index;
    } else if (role == 'a') {
        VALID(accept("["));
        TRY(reg(kernel, 64, false, &out->reg));
        if (accept("+")) TRY(number(&out->constant));
        VALID(accept("]"));
    } else if (strchr("sSn", role) && (isdigit(*token) || *token == '-')) {
        TRY(number(&out->constant));
    } else {
        TRY(reg(kernel, bits, role == 's' && in->opcode <= CVT, &out->reg));
    }
    return 0;
}

static int instruction(Kernel *kernel, Instruction *in, const char *word) {
    for (int i = 0; i < COUNT(FORMS); i++) {
        if (strncmp(word, FORMS[i].name, strlen(FORMS[i].name))) continue;
        const char *type = word + strlen(FORMS[i].name), *roles = FORMS[i].operands;
        if (*FORMS[i].kinds ? (in->bits = width(type, FORMS[i].kinds)) < 0 : *type) continue;
        in->opcode = FORMS[i].opcode;
        in->is_signed = *type && type[1] == 's';
        for (int n = 0; roles[n]; n++) {
            VALID(!n || accept(","));
            TRY(operand(kernel, in, roles[n], in->operands + n));
        }
        VALID(accept(";"));
        return 0;
    }
    return INVALID_PTX;
}

static int registers(Kernel *kernel) {
    int bits = accept(".pred") ? 1 : width(take(), "bus");
    do {
        const char *stem = take();
        uint64_t count = 0;
        char name[96];
        if (accept("<")) VALID(!number(&count) && accept(">"));
        else TRY(declare(&kernel->registers, stem, bits));
        for (unsigned i = 0; i < count; i++) {
            snprintf(name, sizeof name, "%s%u", stem, i);
            TRY(declare(&kernel->registers, name, bits));
        }
    } while (accept(","));
    VALID(accept(";"));
    return 0;
}

static int statement(Kernel *kernel) {
    VALID(kernel->length < MAX_NAMES);
    Instruction *in = kernel->code + kernel->length;
    if (accept(".reg")) return registers(kernel);
    if (accept("@")) {
        in->negated = accept("!");
        TRY(reg(kernel, 1, false, &in->guard));
    }
    const char *word = take();
    if (!in->guard && accept(":")) return declare(&kernel->labels, word, kernel->length);
    kernel->length++;
    return instruction(kernel, in, word);
}

static int entry(Kernel *kernel) {
    static const char *const SPECIAL[] = {"tid", "ntid", "ctaid", "nctaid"};
    char name[16];
    declare(&kernel->registers, "", 0);
    for (int i = 0; i < 12; i++) {
        snprintf(name, sizeof name, "%%%s.%c", SPECIAL[i / 3], "xyz"[i % 3]);
        declare(&kernel->registers, name, 32);
    }
    accept(".visible");
    VALID(accept(".entry"));
    kernel->name = take();
    VALID(accept("("));
    while (!accept(")")) {
        VALID((!kernel->parameters.count || accept(",")) && accept(".param"));
        int bits = width(take(), "bus");
        TRY(declare(&kernel->parameters, take(), bits));
    }
    VALID(accept("{"));
    while (!accept("}")) TRY(statement(kernel));
    for (Instruction *in = kernel->code; in < kernel->code + kernel->length; in++) {
        if (!in->label) continue;
        int label = find(&kernel->labels, in->label);
        VALID(label >= 0);
        in->operands[0].constant = kernel->labels.entries[label].value;
    }
    return 0;
}

int parse_ptx(const char *text, int capability, Kernel **kernels) {
    int major, minor, target;
    rest = text;
    take();
    VALID(accept(".version") && sscanf(take(), "%d.%d", &major, &minor) == 2);
    /* CUDA 13.0 brought PTX 9.0. */
    REQUIRE((major + 4) * 1000 + minor * 10 <= cuda_version(), UNSUPPORTED_PTX_VERSION);
    VALID(accept(".target") && sscanf(take(), "sm_%d", &target) == 1 && target <= capability);
    VALID(accept(".address_size") && accept("64"));
    *kernels = NULL;
    do {
        Kernel *kernel = calloc(1, sizeof *kernel);
        TRY(entry(kernel));
        kernel->next = *kernels;
        *kernels = kernel;
    } while (*token);
    return 0;
}
