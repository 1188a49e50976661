/* The bodies of stored pieces. Decoding copies everything into the current memory context. */
#ifndef CBO_STATS_FORMAT_H
#define CBO_STATS_FORMAT_H

#include "stats/composite.h"
#include "stats/stats.h"
#include "stats/store.h"

/* How a type's values are laid out, as in pg_attribute. */
typedef struct ValueLayout
{
	int16 length;
	bool by_value;
	char alignment;
} ValueLayout;

typedef struct TableSummary
{
	TableStats stats;
	Oid filenode;
	int natts;
	uint32 *sample_sizes; /* [natts], in memory; 0 for a column that has no sample */
	uint32 *sparse_sample_sizes;
} TableSummary;

extern void stats_encode_table(StringInfo out, const TableSummary *summary);
extern void stats_decode_table(const Piece *piece, TableSummary *summary);

extern void stats_encode_column(StringInfo out, const ColumnStats *column, ValueLayout layout);
extern ColumnStats *stats_decode_column(const Piece *piece, ValueLayout layout);

/* Only the rows and the mark, which can be read whatever has become of the column's type. */
extern ColumnStats stats_decode_column_counts(const Piece *piece);

/* The remaining encoders return the memory that the decoded form will take. */
extern Size stats_encode_distribution(StringInfo out, const ColumnDistribution *distribution,
                                      ValueLayout layout);
extern ColumnDistribution *stats_decode_distribution(const Piece *piece, ValueLayout layout);

extern Size stats_encode_sample(StringInfo out, const SampleColumn *sample, ValueLayout layout);
extern SampleColumn *stats_decode_sample(const Piece *piece, ValueLayout layout);

static inline ValueLayout
stats_layout_of(const FormData_pg_attribute *attribute)
{
	return (ValueLayout){attribute->attlen, attribute->attbyval, attribute->attalign};
}

/* Was the piece gathered from a column of the type that this one has now? */
static inline bool
stats_label_fits(const PieceLabel *label, const FormData_pg_attribute *attribute)
{
	return attribute->atttypid == label->type &&
	       typmod_with_composites(attribute) == label->typmod &&
	       attribute->attcollation == label->collation;
}

#endif
