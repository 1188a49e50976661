/*
 * libFuzzer's entry into the decoding of stored statistics, with stand-ins for the server. Each
 * input must be refused, or yield values that lie within their allocations.
 */
#include "postgres.h"

#include <setjmp.h>

#include "catalog/pg_type.h"

#include "compat.h"
#include "stats/format.h"

#define MOST_ALLOCATIONS 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const ValueLayout layouts[] = {{4, true, TYPALIGN_INT},
                                      {8, true, TYPALIGN_DOUBLE},
                                      {6, false, TYPALIGN_SHORT},
                                      {-1, false, TYPALIGN_INT},
                                      {-1, false, TYPALIGN_DOUBLE}};

static jmp_buf refused;
static void *allocations[MOST_ALLOCATIONS];
static int nallocations;
static volatile char last_byte;

void *
palloc(Size size)
{
	if (nallocations == MOST_ALLOCATIONS)
		abort();
	return allocations[nallocations++] = calloc(1, size);
}

void *
palloc0(Size size)
{
	return palloc(size);
}

bool
errstart_cold(int elevel, const char *domain)
{
	longjmp(refused, 1);
}

bool
errstart(int elevel, const char *domain)
{
	longjmp(refused, 1);
}

Bitmapset *
bms_add_member(Bitmapset *a, int x)
{
	return a;
}

/* Only encoding calls these, or a report that errstart() has left. */
#define NEVER_CALLED(declaration)                                                                  \
	declaration                                                                                    \
	{                                                                                              \
		abort();                                                                                   \
	}

NEVER_CALLED(bool bms_is_member(int x, const Bitmapset *a))
NEVER_CALLED(void appendStringInfoChar(StringInfo str, char ch))
NEVER_CALLED(void enlargeStringInfo(StringInfo str, int needed))
NEVER_CALLED(int errcode(int sqlerrcode))
NEVER_CALLED(int errmsg(const char *fmt, ...))
NEVER_CALLED(int errhint(const char *fmt, ...))
NEVER_CALLED(void errfinish(const char *filename, int lineno, const char *funcname))

static void
read_values(const Datum *values, int count, ValueLayout layout)
{
	for (int i = 0; i < count && !layout.by_value; i++)
	{
		const char *value = DatumGetPointer(values[i]);

		last_byte = value[(layout.length > 0 ? (Size) layout.length : VARSIZE(value)) - 1];
	}
}

static void
decode(const Piece *piece, int kind, ValueLayout layout)
{
	if (kind == 0)
		stats_decode_table(piece, &(TableSummary){0});
	else if (kind == 1)
	{
		const ColumnStats *column = stats_decode_column(piece, layout);

		read_values((Datum[]){column->min, column->max}, column->has_range ? 2 : 0, layout);
	}
	else if (kind == 2)
	{
		const ColumnDistribution *distribution = stats_decode_distribution(piece, layout);

		read_values(distribution->hot_values, distribution->nhot, layout);
		read_values(distribution->quantiles, distribution->nquantiles, layout);
	}
	else
	{
		const SampleColumn *sample = stats_decode_sample(piece, layout);

		for (int row = 0; row < sample->nrows; row++)
			if (sample->codes[row] >= SAMPLE_FIRST_CODE)
				read_values(&sample->values[sample->codes[row]], 1, layout);
	}
}

/* The first byte chooses the kind of piece, and the second the column's type. */
int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;

	Piece *piece = palloc(offsetof(Piece, data) + size - 2);

	piece->size = size - 2;
	memcpy(piece->data, data + 2, piece->size);
	if (setjmp(refused) == 0)
		decode(piece, data[0] % 4, layouts[data[1] % lengthof(layouts)]);
	while (nallocations > 0)
		free(allocations[--nallocations]);
	return 0;
}
