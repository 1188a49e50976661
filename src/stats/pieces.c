/* Stores statistics that are complete in memory. */
#include "postgres.h"

#include "utils/rel.h"

#include "stats/composite.h"
#include "stats/gather.h"
#include "stats/pieces.h"

void
piece_write(Relation table, TimestampTz gathered_at, PieceKind kind, AttrNumber attnum,
            StringInfo body)
{
	PieceLabel label = {.gathered_at = gathered_at,
	                    .relid = RelationGetRelid(table),
	                    .row_type = table->rd_rel->reltype,
	                    .attnum = attnum,
	                    .kind = (int16) kind};

	if (attnum != WHOLE_TABLE)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), attnum - 1);

		label.type = attribute->atttypid;
		label.typmod = typmod_with_composites(attribute);
		label.collation = attribute->attcollation;
	}
	stats_store_write(&label, body);
	resetStringInfo(body);
}

TableSummary
pieces_begin(Relation table)
{
	TableSummary summary = stats_begin_summary(table);

	summary.stats.scanned_fraction = 1;
	summary.sample_sizes = palloc0(summary.natts * sizeof(uint32));
	return summary;
}

void
pieces_write_column(Relation table, TableSummary *summary, AttrNumber attnum, ColumnPieces *column)
{
	ValueLayout layout = stats_layout_of(TupleDescAttr(RelationGetDescr(table), attnum - 1));
	TimestampTz gathered_at = summary->stats.gathered_at;
	int hll_size = (int) sketch_hll_encoded_size(column->hll);
	StringInfoData body;

	initStringInfo(&body);
	if (column->sample != NULL)
	{
		summary->sample_sizes[attnum - 1] = stats_encode_sample(&body, column->sample, layout);
		piece_write(table, gathered_at, PIECE_SAMPLE, attnum, &body);
	}
	enlargeStringInfo(&body, hll_size);
	sketch_hll_encode(column->hll, (uint8 *) body.data);
	body.len = hll_size;
	piece_write(table, gathered_at, PIECE_HLL, attnum, &body);
	column->stats.distribution_bytes =
	    stats_encode_distribution(&body, &column->distribution, layout);
	piece_write(table, gathered_at, PIECE_DISTRIBUTION, attnum, &body);
	stats_encode_column(&body, &column->stats, layout);
	piece_write(table, gathered_at, PIECE_SUMMARY, attnum, &body);
	pfree(body.data);
}

void
pieces_finish(Relation table, const TableSummary *summary)
{
	StringInfoData body;

	initStringInfo(&body);
	stats_encode_table(&body, summary);
	piece_write(table, summary->stats.gathered_at, PIECE_SUMMARY, WHOLE_TABLE, &body);
	pfree(body.data);
	stats_store_publish(RelationGetRelid(table));
}
