/* A statement's hints and what became of them: shared by the files of this folder. */
#ifndef CBO_HINTS_HINT_H
#define CBO_HINTS_HINT_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#include "hints/names.h"
#include "hints/parser.h"

typedef struct Hint
{
	int number; /* its place among the statement's, and in an array of Outcomes */
	HintKind kind;
	char *text;
	bool is_attached;
	const char *flaw; /* why it cannot be used in any plan, or NULL */
	bool is_withheld; /* from the present trial */
	List *relations;  /* NamedRelations */
	int njoins;
	Span *joins;
	double rows;
} Hint;

/* What became of a hint in one form of the statement. */
typedef struct Outcome
{
	int tables_reached;   /* of those that it names; 0 if it found nothing to act on */
	const char *obstacle; /* why it was not obeyed, or NULL */
} Outcome;

typedef struct StatementHints
{
	MemoryContext context;
	List *hints;
	const char *aside_reason;
	bool is_on_trial;
	Outcome *outcomes; /* of the form that is being planned */
	List *attempts;    /* of the forms that have been */
} StatementHints;

/* NULL if the statement has none. Gives the query's range table entries their tags. */
extern StatementHints *hints_read(Query *query, const char *text);

/* What the first hint comment of a utility statement says; NULL if it has none for pg_cbo. */
extern const char *hints_first_comment(const PlannedStmt *statement, const char *text);

static inline bool
hint_is_in_force(const Hint *hint)
{
	return hint->flaw == NULL && !hint->is_withheld && hint->relations != NIL;
}

#endif
