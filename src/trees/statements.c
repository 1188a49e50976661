/* For statements that hold, or quote, another statement. */
#include "postgres.h"

#include "trees/statements.h"

void
point_into_text(void *text)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(text);
	}
}

const ExecuteStmt *
find_execute(const Node *statement)
{
	if (statement != NULL && IsA(statement, CreateTableAsStmt))
		statement = castNode(Query, ((const CreateTableAsStmt *) statement)->query)->utilityStmt;
	return statement != NULL && IsA(statement, ExecuteStmt) ? (const ExecuteStmt *) statement
	                                                        : NULL;
}
