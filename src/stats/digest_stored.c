/* Merges a table's stored statistics into a digest, so that new rows can be added to them. */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "stats/digest.h"
#include "stats/format.h"

/* Read past the cache, which may have no room for it. The arrays are by attribute number. */
typedef struct StoredTable
{
	Relation table;
	TableSummary summary;
	ColumnStats **columns;
	ColumnDistribution **distributions;
	Piece **hlls;
	SampleColumn **samples;
	SampleColumn **sparse_samples;
} StoredTable;

static Piece *
read_piece(const StoredTable *stored, PieceKind kind, int attnum)
{
	List *pieces = stats_store_read(RelationGetRelid(stored->table), kind, attnum);
	Piece *piece = pieces != NIL ? linitial(pieces) : NULL;

	if (piece == NULL || piece->label.row_type != stored->table->rd_rel->reltype)
		return NULL;
	if (attnum == WHOLE_TABLE)
		return piece;

	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(stored->table), attnum - 1);

	return stats_label_fits(&piece->label, attribute) ? piece : NULL;
}

static ValueLayout
layout_of(const StoredTable *stored, int attnum)
{
	return stats_layout_of(TupleDescAttr(RelationGetDescr(stored->table), attnum - 1));
}

static bool
read_sample(const StoredTable *stored, PieceKind kind, int attnum, int nrows, SampleColumn **sample)
{
	if (nrows == 0)
		return true;

	Piece *piece = read_piece(stored, kind, attnum);

	if (piece == NULL)
		return false;
	*sample = stats_decode_sample(piece, layout_of(stored, attnum));
	pfree(piece);
	return (*sample)->nrows == nrows;
}

static bool
read_column(StoredTable *stored, const DigestColumn *column)
{
	const TableStats *stats = &stored->summary.stats;
	int attnum = column->attnum;

	if (!read_sample(stored, PIECE_SAMPLE, attnum, stats->sample_rows, &stored->samples[attnum]) ||
	    !read_sample(stored, PIECE_SPARSE_SAMPLE, attnum, stats->sparse_sample_rows,
	                 &stored->sparse_samples[attnum]))
		return false;
	if (column->sketch == NULL)
		return true;

	Piece *summary = read_piece(stored, PIECE_SUMMARY, attnum);
	Piece *distribution = read_piece(stored, PIECE_DISTRIBUTION, attnum);
	Piece *hll = read_piece(stored, PIECE_HLL, attnum);

	if (summary == NULL || distribution == NULL || hll == NULL ||
	    sketch_hll_validate((const uint8 *) hll->data, hll->size) != NULL)
		return false;
	stored->columns[attnum] = stats_decode_column(summary, layout_of(stored, attnum));
	stored->distributions[attnum] =
	    stats_decode_distribution(distribution, layout_of(stored, attnum));
	stored->hlls[attnum] = hll;

	/* A column that was gathered at another time describes other rows than the table's summary. */
	return stored->columns[attnum]->rows == stats->rows;
}

static bool
read_table(StoredTable *stored, const Digest *digest)
{
	Size size = (RelationGetNumberOfAttributes(stored->table) + 1) * sizeof(void *);
	Piece *piece = read_piece(stored, PIECE_SUMMARY, WHOLE_TABLE);

	if (piece == NULL)
		return false;
	stats_decode_table(piece, &stored->summary);
	stored->columns = palloc0(size);
	stored->distributions = palloc0(size);
	stored->hlls = palloc0(size);
	stored->samples = palloc0(size);
	stored->sparse_samples = palloc0(size);
	for (int i = 0; i < digest->ncolumns; i++)
		if (bms_is_member(digest->columns[i].attnum, digest->shape.sampled) &&
		    !read_column(stored, &digest->columns[i]))
			return false;
	return true;
}

/* Returns the raw size of the column's stored rows. */
static double
merge_column(const DigestColumn *column, const StoredTable *stored)
{
	const ColumnStats *stats = stored->columns[column->attnum];
	const Piece *piece = stored->hlls[column->attnum];
	int precision = sketch_hll_encoded_precision((const uint8 *) piece->data);
	Hll *hll = sketch_hll_init(palloc(sketch_hll_size(precision)), precision);

	sketch_hll_merge_encoded(hll, (const uint8 *) piece->data, piece->size);
	column_sketch_merge_stats(column->sketch, stats, stored->distributions[column->attnum], hll,
	                          stored->summary.stats.scanned_fraction < 1);
	pfree(hll);
	return (stats->rows - stats->nulls) * stats->avg_width;
}

static void
merge_sparse_rows(SparseRows *sparse, const StoredTable *stored)
{
	const TableStats *stats = &stored->summary.stats;
	SparseRows other = {.table_rows = (int64) stats->rows,
	                    .offered_rows = (int64) stats->sparse_rows,
	                    .columns = palloc(sparse->ncolumns * sizeof(SparseColumn))};

	for (int i = 0; i < sparse->ncolumns; i++)
	{
		AttrNumber attnum = sparse->columns[i].attnum;
		const ColumnStats *column = stored->columns[attnum];

		if (column != NULL && bms_is_member(attnum, stats->sparse_columns))
			other.columns[other.ncolumns++] =
			    (SparseColumn){attnum, (int64) (column->rows - column->nulls)};
	}
	sparse_rows_merge_counts(sparse, &other);
	sample_builder_merge_columns(sparse->sample, stored->sparse_samples, stats->sparse_sample_rows,
	                             other.offered_rows);
}

static void
merge_table(Digest *into, const StoredTable *stored)
{
	const TableStats *stats = &stored->summary.stats;
	double unsketched_bytes = stats->raw_bytes;

	digest_flush(into);
	for (int i = 0; i < into->ncolumns; i++)
		if (into->columns[i].sketch != NULL)
			unsketched_bytes -= merge_column(&into->columns[i], stored);
	digest_merge_totals(into, (int64) stats->rows, stats->scanned_fraction,
	                    Max(unsketched_bytes, 0));
	merge_sparse_rows(into->sparse, stored);
	sample_builder_merge_columns(into->sample, stored->samples, stats->sample_rows,
	                             (int64) stats->rows);
}

bool
digest_merge_stored(Digest *into, Relation table)
{
	MemoryContext context =
	    AllocSetContextCreate(into->context, "pg_cbo stored rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	StoredTable stored = {.table = table};
	bool is_complete = read_table(&stored, into);

	if (is_complete && stored.summary.stats.rows > 0)
		merge_table(into, &stored);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return is_complete;
}
