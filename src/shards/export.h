/*
 * What a shard tells of a table: the rows of cbo.export_stats(). Values travel as text, as a
 * foreign scan's do, so the two servers may differ in version, architecture, encoding and types.
 */
#ifndef CBO_SHARDS_EXPORT_H
#define CBO_SHARDS_EXPORT_H

#include "stats/value_type.h"

/* The first row is the table's: its position is 0, and it has the fields before EXPORT_NULLS. */
typedef enum ExportField
{
	EXPORT_POSITION, /* of the column among those asked for, from 1 */
	EXPORT_ROWS,
	EXPORT_SAMPLE_ROWS,
	EXPORT_NULLS,
	EXPORT_NDV,
	EXPORT_AVG_WIDTH,
	EXPORT_MAX_WIDTH,
	EXPORT_MAX_FREQUENCY,
	EXPORT_SELF_JOIN_ROWS,
	EXPORT_HAS_RANGE, /* the outer quantiles are the minimum and maximum */
	EXPORT_HOT_KEYS,
	EXPORT_HOT_COUNTS,
	EXPORT_QUANTILES,
	EXPORT_HASH_METHOD,
	EXPORT_SKETCH,
	EXPORT_SAMPLE_VALUES,
	EXPORT_SAMPLE_CODES,
	EXPORT_FIELDS
} ExportField;

/* Two servers' sketches of a column can be merged if this is the same on both, and not empty. */
extern const char *export_hash_method(Oid type_id, const ValueType *type);

#endif
