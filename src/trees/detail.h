/* Further facts about a node of the tree: a line below it in text, a key of it in JSON. */
#ifndef CBO_TREES_DETAIL_H
#define CBO_TREES_DETAIL_H

#include "nodes/pg_list.h"

/* The options of EXPLAIN that a detail needs. Combine them with "|". */
typedef enum DetailNeeds
{
	DETAIL_ALWAYS = 0,
	DETAIL_COSTS = 1,
	DETAIL_ANALYZE = 2,
	DETAIL_VERBOSE = 4,
	DETAIL_STRUCTURED = 8, /* any format but text, where another detail says it in words */
	DETAIL_TEXT = 16
} DetailNeeds;

typedef enum DetailKind
{
	DETAIL_STRING,
	DETAIL_NUMBER,
	DETAIL_STRINGS, /* a line for each in text, an array in JSON */
	DETAIL_OBJECTS  /* an array of lists of details; not for text */
} DetailKind;

typedef struct Detail
{
	DetailKind kind;
	const char *key;
	int needs;
	List *items;
	double number;
} Detail;

/* None of these copies its strings. A key may appear once, except through detail_add_item(). */
extern void detail_add_string(List **details, const char *key, const char *value, int needs);
extern void detail_add_number(List **details, const char *key, double value, int needs);
extern void detail_add_item(List **details, const char *key, const char *value, int needs);

extern void detail_add_items(List **details, const char *key, List *values, int needs);
extern void detail_add_object(List **details, const char *key, List *object, int needs);

extern bool detail_exists(const List *details, const char *key);

struct ExplainState;

/* Those that EXPLAIN's options ask for: as lines of text, or printed in a structured format. */
extern List *detail_lines(const List *details, const struct ExplainState *es);
extern void detail_properties(struct ExplainState *es, const List *details);

/* Appends the string, without copying it, unless the list has an equal one. */
extern List *append_new_string(List *strings, char *string);

/* An average over loops may have a fraction. */
extern int decimals_for(double rows);

#endif
