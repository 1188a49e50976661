/* Guesses sizes from the catalogs alone, to spare small statements the copy that a rewrite needs.
 */
#ifndef CBO_REWRITE_ROUGH_SIZE_H
#define CBO_REWRITE_ROUGH_SIZE_H

#include "nodes/parsenodes.h"

/* Fewer rows are joined or sorted in less time than a second planning takes. */
#define FEWEST_ROWS_FOR_REWRITE 2000

/* Infinite for a table that was never measured, and for what is not a table. */
extern double rough_relation_rows(const RangeTblEntry *rte);

/* The rows of the query's largest relation, thinned by each "column = value" in WHERE. */
extern double rough_query_rows(const Query *query);

/* 0 without statistics. */
extern double rough_null_share(const Query *query, const Var *column);

#endif
