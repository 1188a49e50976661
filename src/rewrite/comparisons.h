/* Conditions that compare one column with values that do not change during a scan. */
#ifndef CBO_REWRITE_COMPARISONS_H
#define CBO_REWRITE_COMPARISONS_H

#include "nodes/primnodes.h"

/* "column op value", "value op column" or "column op ANY (values)". */
typedef struct Comparison
{
	Var *column;
	Node *value;
	Oid opno;
	Oid collation;
	int column_side;
	bool is_list;
} Comparison;

/* The value holds no column or subquery. It may yet be volatile. */
extern bool comparison_parse(Node *clause, Comparison *comparison);

/* Is it "column = value", as far as an estimate is concerned? */
extern bool comparison_fixes_value(const Comparison *comparison);

/* The one column in comparisons that AND and OR combine, or NULL. */
extern Var *compared_column(Node *clause);

#endif
