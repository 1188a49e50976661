/* A join problem as the estimator sees it: relations, the keys that join them, other conditions. */
#ifndef CBO_ESTIMATE_PROBLEM_H
#define CBO_ESTIMATE_PROBLEM_H

#include "nodes/pathnodes.h"

#include "estimate/scan_rows.h"
#include "search/graph.h"

/* A choice among one relation's keys: bit i stands for ProblemRel.keys[i]. */
typedef uint64 KeyMask;

#define MAX_KEYS_PER_REL 64

#define keymask_foreach(slot, mask)                                                                \
	for (int slot = keymask_next(mask, -1); (slot) >= 0; (slot) = keymask_next(mask, slot))

static inline KeyMask
keymask_of(int slot)
{
	return UINT64CONST(1) << slot;
}

static inline int
keymask_next(KeyMask mask, int after)
{
	mask = after + 1 < MAX_KEYS_PER_REL ? mask & (~UINT64CONST(0) << (after + 1)) : 0;
	return mask != 0 ? __builtin_ctzll(mask) : -1;
}

/* One relation's side of an equality. */
typedef struct JoinKey
{
	struct KeyClass *equals;
	int rel;
	int slot; /* its place among the relation's keys */
	Expr *expr;
	AttrNumber attnum; /* 0 unless it is a column, and hashes as the column does */
	Oid hash_family;

	double ndv; /* before the relation's filters; 0 if unknown */
	double null_share;
	double filter_share; /* of rows that pass the filters on the key alone; no null does */
	double skew;         /* a row's key occurs this many times as often as the average key */
	double max_frequency;
	bool has_stats; /* of pg_cbo's own */
} JoinKey;

/* Expressions that the query makes equal: an equivalence class, or one clause of an outer join. */
typedef struct KeyClass
{
	RelSet rels;
	int nkeys;
	JoinKey **keys; /* one for each relation, the fewest distinct values first */
	Oid opfamily;
	Oid collation;
} KeyClass;

typedef struct ProblemRel
{
	RelOptInfo *info;
	ScanEstimate *scan;
	int nkeys;
	JoinKey **keys;     /* in order of attribute number */
	List *unique_keys;  /* a KeyMask for each unique index that the keys cover */
	Bitmapset *columns; /* that its joins read */
} ProblemRel;

/* More on the graph's Condition of the same number. */
typedef struct ConditionSource
{
	RestrictInfo *restriction;  /* NULL if PostgreSQL derives it when needed */
	double guessed_selectivity; /* PostgreSQL's */
	bool sees_null_rows;        /* that an outer join made up */
	bool decides_match;         /* it is in an outer join's ON, and no filter on the result */
	bool keeps_unmatched;       /* "IS NULL", of a column that only an outer join makes null */
} ConditionSource;

typedef struct JoinProblem
{
	PlannerInfo *root;
	JoinGraph graph;
	ProblemRel *rels;
	List *classes;
	ConditionSource *condition_sources;
	int *rel_of_relid;                     /* -1 outside the problem */
	List *known_rows;                      /* see estimate/known_rows.c */
	List *demands;                         /* of hints, until the first search: see hints/joins.c */
	const struct Corrections *corrections; /* see observed_rows.h */
} JoinProblem;

/* The problem's relations among the relids. Sets *is_partial if some base relation is not one. */
extern RelSet problem_rels_of(const JoinProblem *problem, Relids relids, bool *is_partial);

static inline double
problem_rel_pass_rate(const ProblemRel *rel)
{
	return Min(rel->scan->rows / Max(rel->scan->table_rows, 1), 1);
}

#endif
