/* Holds a query's first rows back, so that it can still start over. */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/tuptable.h"

#include "reexecution/receiver.h"

#define MOST_HELD_ROWS 1000
#define MOST_HELD_BYTES ((Size) 256 * 1024)

/* Returns false if the client wants no more. */
static bool
release_rows(HoldingReceiver *receiver)
{
	bool wants_more = true;
	ListCell *cell;

	receiver->is_holding = false;
	if (receiver->rows == NIL)
		return true;

	TupleTableSlot *slot = MakeSingleTupleTableSlot(receiver->columns, &TTSOpsMinimalTuple);

	foreach (cell, receiver->rows)
		wants_more = wants_more &&
		             receiver->client->receiveSlot(ExecStoreMinimalTuple(lfirst(cell), slot, true),
		                                           receiver->client);
	ExecDropSingleTupleTableSlot(slot);
	receiver->rows = NIL;
	return wants_more;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	HoldingReceiver *receiver = (HoldingReceiver *) self;

	if (!receiver->is_holding)
		return receiver->client->receiveSlot(slot, receiver->client);

	MinimalTuple row = ExecCopySlotMinimalTuple(slot);

	receiver->rows = lappend(receiver->rows, row);
	receiver->bytes += row->t_len;
	if (list_length(receiver->rows) < MOST_HELD_ROWS && receiver->bytes < MOST_HELD_BYTES)
		return true;
	return release_rows(receiver);
}

static void
start_run(DestReceiver *self, int operation, TupleDesc columns)
{
	HoldingReceiver *receiver = (HoldingReceiver *) self;

	receiver->is_starting_over = false;
	if (receiver->columns != NULL)
		return;
	receiver->columns = columns;
	receiver->client->rStartup(receiver->client, operation, columns);
}

static void
end_run(DestReceiver *self)
{
	HoldingReceiver *receiver = (HoldingReceiver *) self;

	if (receiver->is_starting_over)
		return;
	release_rows(receiver);
	receiver->client->rShutdown(receiver->client);
}

/* It is never destroyed: the query has its own receiver back by then. */
void
holding_receiver_init(HoldingReceiver *receiver, DestReceiver *client)
{
	*receiver = (HoldingReceiver){.base = {receive_row, start_run, end_run, NULL, client->mydest},
	                              .client = client,
	                              .is_holding = true};
}

void
holding_receiver_start_over(HoldingReceiver *receiver)
{
	list_free_deep(receiver->rows);
	receiver->rows = NIL;
	receiver->is_holding = false;
	receiver->is_starting_over = true;
}
