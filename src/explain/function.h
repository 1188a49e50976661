/* What cbo.explain() and cbo.compare() share. */
#ifndef CBO_EXPLAIN_FUNCTION_H
#define CBO_EXPLAIN_FUNCTION_H

#include "nodes/pg_list.h"

/* Raises an error unless the text is one statement that EXPLAIN accepts. */
extern Node *explainable_statement(char *query);

/* The rows of an EXPLAIN command, as strings. The caller is connected to SPI. */
extern List *explain_output(const char *command);

#endif
