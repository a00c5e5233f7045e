/* Fills arrays with the samples that NumPy's generators would give.

   NumPy calls its bit generator through a pointer for each word, and branches on random bits, which
   the processor cannot predict. Here words are made in batches, and those branches are
   arithmetic or look-ups. Each sample x is stored as `start + scale * x`. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <numpy/random/bitgen.h>

#ifdef _MSC_VER
#define INLINED static __forceinline
#else
#define INLINED static inline __attribute__((always_inline))
#endif

#define UNIT (1.0 / 9007199254740992.0)

typedef struct { uint64_t high, low; } Wide;
typedef struct { Wide state, increment; int is_dxsm; } Pcg;

INLINED Wide stepped(Wide x, uint64_t high, uint64_t low, Wide increment) {
#ifdef __SIZEOF_INT128__
    unsigned __int128 added = (unsigned __int128)increment.high << 64 | increment.low;
    unsigned __int128 whole = (unsigned __int128)x.low * low + added;
    Wide next = {whole >> 64, whole};
#else
    uint64_t a0 = (uint32_t)x.low, a1 = x.low >> 32, b0 = (uint32_t)low, b1 = low >> 32;
    uint64_t middle = a1 * b0 + (a0 * b0 >> 32), other = a0 * b1 + (uint32_t)middle;
    Wide next = {a1 * b1 + (middle >> 32) + (other >> 32), x.low * low + increment.low};
    next.high += increment.high + (next.low < increment.low);
#endif
    next.high += x.high * low + x.low * high;
    return next;
}

/* Write the next words to `words`, and return the state after them. */
static Wide generate(const Pcg *pcg, uint64_t *words, int count) {
    const uint64_t cheap = 0xDA942042E4DD58B5u;
    Wide state = pcg->state, increment = pcg->increment;
    if (pcg->is_dxsm)
        for (int n = 0; n < count; n++) {
            uint64_t mixed = (state.high ^ state.high >> 32) * cheap;
            words[n] = (mixed ^ mixed >> 48) * (state.low | 1);
            state = stepped(state, 0, cheap, increment);
        }
    else
        for (int n = 0; n < count; n++) {
            state = stepped(state, 0x2360ED051FC65DA4u, 0x4385DF649FCCF645u, increment);
            uint64_t folded = state.high ^ state.low, turn = state.high >> 58;
            words[n] = folded >> turn | folded << (-turn & 63);
        }
    return state;
}

/* A batch of words, with the generator as it was before them and its state after them. */
enum { BATCH = 256 };
typedef struct { Pcg before; Wide after; ptrdiff_t taken; uint64_t words[BATCH]; } Batch;

static void refill(Batch *batch) {
    batch->before.state = batch->after, batch->taken = 0;
    batch->after = generate(&batch->before, batch->words, BATCH);
}

static uint64_t word_of_batch(void *given) {
    Batch *batch = given;
    if (batch->taken == BATCH) refill(batch);
    return batch->words[batch->taken++];
}

static double fraction_of_batch(void *batch) { return (int64_t)(word_of_batch(batch) >> 11) * UNIT; }

/* A word chooses a layer of the ziggurat, and a distance along it. Inside the layer's bound, the
   sample is that distance times the layer's step. NumPy's own routine gets all other words.
   A normal sample's sign is the bit above its layer, so the steps are followed by their negatives. */
enum { UNIFORM, NORMAL, EXPONENTIAL, LAYERS = 256 };
typedef double (*Routine)(bitgen_t *);
typedef struct { Routine routine; int64_t bounds[LAYERS]; double steps[2 * LAYERS]; } Ziggurat;

#define LAYER_SHIFT(shape) ((shape) == NORMAL ? 0 : 3)
#define DISTANCE_SHIFT(shape) ((shape) == NORMAL ? 9 : 11)
#define DISTANCES(shape) ((int64_t)1 << ((shape) == NORMAL ? 52 : 53))

typedef struct { uint64_t word; int taken; } Probe;
static uint64_t word_of_probe(void *given) {
    Probe *probe = given;
    return probe->taken++ ? 0 : probe->word;
}
static double fraction_of_probe(void *probe) { return ((Probe *)probe)->taken++, 0.5; }

/* The routine's sample from this word, and whether it needed no other. */
static int probed(Routine routine, int shape, uint64_t layer, uint64_t distance, double *sample) {
    Probe probe = {layer << LAYER_SHIFT(shape) | distance << DISTANCE_SHIFT(shape), 0};
    bitgen_t bits = {&probe, word_of_probe, NULL, fraction_of_probe, NULL};
    *sample = routine(&bits);
    return probe.taken == 1;
}

/* NumPy does not export its tables, so they are read off the routine's answers. */
static void survey_ziggurat(Ziggurat *ziggurat, Routine routine, int shape) {
    double ignored;
    ziggurat->routine = routine;
    for (int layer = 0; layer < LAYERS; layer++) {
        int64_t low = 0, high = DISTANCES(shape);
        while (low < high) {
            int64_t middle = low + (high - low) / 2;
            if (probed(routine, shape, layer, middle, &ignored)) low = middle + 1;
            else high = middle;
        }
        ziggurat->bounds[layer] = low;
        probed(routine, shape, layer, 1, &ziggurat->steps[layer]);
        ziggurat->steps[LAYERS + layer] = -ziggurat->steps[layer];
    }
}

/* Make a sample of each word until one needs NumPy's routine. Returns how many were made. */
INLINED ptrdiff_t convert(int shape, const Ziggurat *ziggurat, const uint64_t *words, double *out,
                          ptrdiff_t count, double start, double scale) {
    for (ptrdiff_t n = 0; n < count; n++) {
        uint64_t word = words[n], layer = word >> LAYER_SHIFT(shape) & (LAYERS - 1);
        int64_t distance = word >> DISTANCE_SHIFT(shape) & (DISTANCES(shape) - 1);
        if (shape != UNIFORM && distance >= ziggurat->bounds[layer]) return n;
        double step = ziggurat->steps[shape == NORMAL ? word & (2 * LAYERS - 1) : layer];
        out[n] = start + scale * (distance * (shape == UNIFORM ? UNIT : step));
    }
    return count;
}

static void fill_from_pcg(Pcg *pcg, int shape, const Ziggurat *ziggurat, double *out,
                          ptrdiff_t count, double start, double scale) {
    Batch batch = {*pcg, pcg->state};
    bitgen_t bits = {&batch, word_of_batch, NULL, fraction_of_batch, NULL};
    refill(&batch);
    for (double *end = out + count; out < end;) {
        if (batch.taken == BATCH) refill(&batch);
        ptrdiff_t most = end - out < BATCH - batch.taken ? end - out : BATCH - batch.taken;
#define CONVERT(known) convert(known, ziggurat, batch.words + batch.taken, out, most, start, scale)
        ptrdiff_t made = shape == NORMAL ? CONVERT(NORMAL)
            : shape == UNIFORM ? CONVERT(UNIFORM) : CONVERT(EXPONENTIAL);
        batch.taken += made, out += made;
        if (made < most) *out++ = start + scale * ziggurat->routine(&bits);
    }
    pcg->state = generate(&batch.before, batch.words, (int)batch.taken);
}

/* MT19937. All the words of a key are tempered at once, in loops that compilers vectorise. */
enum { KEY_WORDS = 624, LAG = 397 };
typedef struct { uint32_t key[KEY_WORDS], tempered[KEY_WORDS]; int position; } Twister;

static void temper(Twister *twister) {
    for (int n = 0; n < KEY_WORDS; n++) {
        uint32_t word = twister->key[n];
        word ^= word >> 11;
        word ^= word << 7 & 0x9D2C5680u;
        word ^= word << 15 & 0xEFC60000u;
        twister->tempered[n] = word ^ word >> 18;
    }
}

INLINED uint32_t twisted(uint32_t own, uint32_t next, uint32_t lagging) {
    uint32_t joined = (own & 0x80000000u) | (next & 0x7FFFFFFFu);
    return lagging ^ joined >> 1 ^ ((0 - (joined & 1)) & 0x9908B0DFu);
}

static void regenerate(Twister *twister) {
    enum { WRAP = KEY_WORDS - LAG, VECTORS_END = WRAP / 4 * 4, LAST = KEY_WORDS - 1 };
    uint32_t *key = twister->key;
    for (int n = 0; n < VECTORS_END; n++) key[n] = twisted(key[n], key[n + 1], key[n + LAG]);
    for (int n = VECTORS_END; n < WRAP; n++) key[n] = twisted(key[n], key[n + 1], key[n + LAG]);
    for (int n = WRAP; n < LAST; n++) key[n] = twisted(key[n], key[n + 1], key[n - WRAP]);
    key[LAST] = twisted(key[LAST], key[0], key[LAG - 1]);
    temper(twister);
}

INLINED uint32_t next_half(Twister *twister, int *position) {
    if (*position == KEY_WORDS) regenerate(twister), *position = 0;
    return twister->tempered[(*position)++];
}

INLINED double next_fraction(Twister *twister, int *position) {
    int64_t high = next_half(twister, position) >> 5;
    return (high << 26 | next_half(twister, position) >> 6) * UNIT;
}

static void fill_fractions(Twister *twister, double *out, ptrdiff_t count, double start,
                           double scale) {
    int position = twister->position;
    for (ptrdiff_t n = 0; n < count; n++) out[n] = start + scale * next_fraction(twister, &position);
    twister->position = position;
}

/* Marsaglia's polar method, which makes two samples of each point that falls in the unit disc. */
static void fill_normal_pairs(Twister *twister, double *out, ptrdiff_t pairs, double start,
                              double scale) {
    double xs[BATCH], ys[BATCH], squares[BATCH], logarithms[BATCH];
    int position = twister->position;
    for (; pairs > 0; pairs -= BATCH, out += 2 * BATCH) {
        int count = pairs < BATCH ? (int)pairs : BATCH;
        for (int n = 0; n < count;) {
            double x = xs[n] = 2 * next_fraction(twister, &position) - 1;
            double y = ys[n] = 2 * next_fraction(twister, &position) - 1;
            double square = squares[n] = x * x + y * y;
            n += (square < 1) & (square > 0);
        }
        for (int n = 0; n < count; n++) logarithms[n] = log(squares[n]);
        for (int n = 0; n < count; n++) {
            double factor = sqrt(-2 * logarithms[n] / squares[n]);
            out[2 * n] = start + scale * (factor * ys[n]);
            out[2 * n + 1] = start + scale * (factor * xs[n]);
        }
    }
    twister->position = position;
}

/* Integers from `least` to `least + span`. A word is masked, and rejected if still too large. */
static void fill_integers(Twister *twister, int64_t *out, ptrdiff_t count, int64_t least,
                          uint32_t span) {
    int position = twister->position;
    uint32_t mask = 0;
    while (mask < span) mask = 2 * mask + 1;
    for (ptrdiff_t n = 0; n < count;) {
        uint32_t word = next_half(twister, &position) & mask;
        out[n] = least + word;
        n += word <= span;
    }
    twister->position = position;
}
