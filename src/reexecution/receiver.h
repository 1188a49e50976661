/* Holds a query's first rows back, so that it can still start over. */
#ifndef CBO_REEXECUTION_RECEIVER_H
#define CBO_REEXECUTION_RECEIVER_H

#include "access/htup.h"
#include "tcop/dest.h"

typedef struct HoldingReceiver
{
	DestReceiver base;
	DestReceiver *client;
	TupleDesc columns; /* NULL until the client is started */
	bool is_holding;   /* no row has gone to the client */
	bool is_starting_over;
	List *rows;
	Size bytes;
} HoldingReceiver;

extern void holding_receiver_init(HoldingReceiver *receiver, DestReceiver *client);

/* Drops what is held. The client sees neither the end of this run nor the start of the next. */
extern void holding_receiver_start_over(HoldingReceiver *receiver);

#endif
