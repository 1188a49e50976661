/*
 * HyperLogLog, with the estimator of Otmar Ertl (2017), which needs no table of corrections at
 * either end of its range.
 *
 * An encoding is a header (version, precision, layout, zero) and then either one byte for every
 * register, or, if that is shorter, a little-endian word for each used register, in order.
 */
#include "sketch/hll.h"

#include <math.h>
#include <string.h>

#define STANDARD_ERROR_FACTOR 1.04 /* over the square root of the number of registers */

#define ENCODING_VERSION 1
#define HEADER_SIZE 4
#define LAYOUT_DENSE 0
#define LAYOUT_SPARSE 1
#define SPARSE_ENTRY_SIZE 4
#define RANK_BITS 6
#define RANK_MASK ((1U << RANK_BITS) - 1)

static size_t
register_count(int precision)
{
	return (size_t) 1 << precision;
}

static unsigned
max_rank(int precision)
{
	return (unsigned) (65 - precision);
}

int
sketch_hll_precision(double relative_error)
{
	double registers = pow(2 * STANDARD_ERROR_FACTOR / relative_error, 2);
	int precision = HLL_MIN_PRECISION;

	while (precision < HLL_MAX_PRECISION && (double) register_count(precision) < registers)
		precision++;
	return precision;
}

size_t
sketch_hll_size(int precision)
{
	return sizeof(Hll) + register_count(precision);
}

Hll *
sketch_hll_init(void *memory, int precision)
{
	Hll *hll = memory;

	hll->precision = precision;
	memset(hll->registers, 0, register_count(precision));
	return hll;
}

/* Ertl's sigma: the weight of the unused registers, which are this fraction of all. */
static double
unused_weight(double fraction)
{
	double sum = fraction;
	double scale = 1;
	double previous;

	do
	{
		previous = sum;
		fraction *= fraction;
		sum += fraction * scale;
		scale *= 2;
	} while (sum != previous);
	return sum;
}

double
sketch_hll_count(const Hll *hll)
{
	size_t nregisters = register_count(hll->precision);
	double size = (double) nregisters;
	uint32_t with_rank[RANK_MASK + 1] = {0};
	double sum = 0;

	for (size_t i = 0; i < nregisters; i++)
		with_rank[hll->registers[i]]++;
	if (with_rank[0] == nregisters)
		return 0;

	/* Full registers get no correction: it would matter only near 2^64 values. */
	for (unsigned rank = max_rank(hll->precision); rank >= 1; rank--)
		sum = (sum + with_rank[rank]) / 2;
	sum += size * unused_weight(with_rank[0] / size);
	return size * size / (2 * log(2.0) * sum);
}

/* Raises a register from one of a sketch with more index bits, which here count toward the rank. */
static inline void
absorb(Hll *into, size_t index, unsigned rank, int extra_bits)
{
	uint8_t *slot = &into->registers[index >> extra_bits];
	uint64_t extra = index & (register_count(extra_bits) - 1);

	if (extra != 0)
		rank = (unsigned) (__builtin_clzll(extra) - (64 - extra_bits) + 1);
	else
		rank += (unsigned) extra_bits;
	if (rank > *slot)
		*slot = (uint8_t) rank;
}

/* In place: a register is always read before anything is written to it. */
static void
lower_precision(Hll *hll, int precision)
{
	int extra_bits = hll->precision - precision;

	if (extra_bits <= 0)
		return;
	for (size_t i = 0; i < register_count(hll->precision); i++)
	{
		unsigned rank = hll->registers[i];

		hll->registers[i] = 0;
		if (rank != 0)
			absorb(hll, i, rank, extra_bits);
	}
	hll->precision = precision;
}

/* Blocks of a fixed size let compilers use vector instructions at ordinary optimization. */
static void
take_maxima(uint8_t *restrict into, const uint8_t *restrict from, size_t count)
{
	for (size_t block = 0; block < count; block += 1U << HLL_MIN_PRECISION)
		for (size_t i = 0; i < 1U << HLL_MIN_PRECISION; i++)
			into[block + i] = from[block + i] > into[block + i] ? from[block + i] : into[block + i];
}

static void
merge_registers(Hll *into, const uint8_t *registers, int precision)
{
	lower_precision(into, precision);
	if (precision == into->precision)
	{
		take_maxima(into->registers, registers, register_count(precision));
		return;
	}
	for (size_t i = 0; i < register_count(precision); i++)
		if (registers[i] != 0)
			absorb(into, i, registers[i], precision - into->precision);
}

void
sketch_hll_merge(Hll *into, const Hll *from)
{
	merge_registers(into, from->registers, from->precision);
}

static size_t
count_used(const uint8_t *registers, size_t count)
{
	size_t used = 0;

	for (size_t block = 0; block < count; block += 1U << HLL_MIN_PRECISION)
	{
		uint8_t used_in_block = 0;

		for (size_t i = 0; i < 1U << HLL_MIN_PRECISION; i++)
			used_in_block += registers[block + i] != 0;
		used += used_in_block;
	}
	return used;
}

size_t
sketch_hll_encoded_size(const Hll *hll)
{
	size_t dense = register_count(hll->precision);
	size_t sparse = count_used(hll->registers, dense) * SPARSE_ENTRY_SIZE;

	return HEADER_SIZE + (sparse < dense ? sparse : dense);
}

void
sketch_hll_encode(const Hll *hll, uint8_t *bytes)
{
	size_t nregisters = register_count(hll->precision);
	bool dense = sketch_hll_encoded_size(hll) == HEADER_SIZE + nregisters;

	*bytes++ = ENCODING_VERSION;
	*bytes++ = (uint8_t) hll->precision;
	*bytes++ = dense ? LAYOUT_DENSE : LAYOUT_SPARSE;
	*bytes++ = 0;
	if (dense)
	{
		memcpy(bytes, hll->registers, nregisters);
		return;
	}
	for (size_t i = 0; i < nregisters; i++)
	{
		if (hll->registers[i] == 0)
			continue;

		uint32_t entry = (uint32_t) (i << RANK_BITS) | hll->registers[i];

		for (int byte = 0; byte < SPARSE_ENTRY_SIZE; byte++)
			*bytes++ = (uint8_t) (entry >> (8 * byte));
	}
}

static uint32_t
read_entry(const uint8_t *bytes)
{
	return bytes[0] | (uint32_t) bytes[1] << 8 | (uint32_t) bytes[2] << 16 |
	       (uint32_t) bytes[3] << 24;
}

static const char *
validate_dense(const uint8_t *body, size_t size, int precision)
{
	if (size != register_count(precision))
		return "Its length does not match its precision.";
	for (size_t i = 0; i < size; i++)
		if (body[i] > max_rank(precision))
			return "A register is out of range.";
	if (count_used(body, size) * SPARSE_ENTRY_SIZE < size)
		return "Its layout does not match its contents.";
	return NULL;
}

static const char *
validate_sparse(const uint8_t *body, size_t size, int precision)
{
	size_t next_index = 0;

	if (size % SPARSE_ENTRY_SIZE != 0 || size >= register_count(precision))
		return "Its length does not match its precision.";
	for (size_t at = 0; at < size; at += SPARSE_ENTRY_SIZE)
	{
		uint32_t entry = read_entry(body + at);
		size_t index = entry >> RANK_BITS;
		unsigned rank = entry & RANK_MASK;

		if (rank == 0 || rank > max_rank(precision) || index >= register_count(precision))
			return "A register is out of range.";
		if (index < next_index)
			return "Its registers are out of order.";
		next_index = index + 1;
	}
	return NULL;
}

const char *
sketch_hll_validate(const uint8_t *bytes, size_t size)
{
	if (size < HEADER_SIZE)
		return "It is too short.";
	if (bytes[0] != ENCODING_VERSION || bytes[2] > LAYOUT_SPARSE || bytes[3] != 0)
		return "Its format is unknown.";
	if (bytes[1] < HLL_MIN_PRECISION || bytes[1] > HLL_MAX_PRECISION)
		return "Its precision is out of range.";
	if (bytes[2] == LAYOUT_DENSE)
		return validate_dense(bytes + HEADER_SIZE, size - HEADER_SIZE, bytes[1]);
	return validate_sparse(bytes + HEADER_SIZE, size - HEADER_SIZE, bytes[1]);
}

int
sketch_hll_encoded_precision(const uint8_t *bytes)
{
	return bytes[1];
}

void
sketch_hll_merge_encoded(Hll *into, const uint8_t *bytes, size_t size)
{
	int precision = sketch_hll_encoded_precision(bytes);

	if (bytes[2] == LAYOUT_DENSE)
	{
		merge_registers(into, bytes + HEADER_SIZE, precision);
		return;
	}
	lower_precision(into, precision);
	for (size_t at = HEADER_SIZE; at < size; at += SPARSE_ENTRY_SIZE)
	{
		uint32_t entry = read_entry(bytes + at);

		absorb(into, entry >> RANK_BITS, entry & RANK_MASK, precision - into->precision);
	}
}
