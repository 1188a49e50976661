/* What the planner is told, and kept from doing, while it plans a statement over views. */
#ifndef CBO_MATVIEW_TRIAL_H
#define CBO_MATVIEW_TRIAL_H

#include "nodes/pg_list.h"

extern void trial_init(void);

/* Sets the ViewUses that are being planned over, and returns those to restore afterwards. */
extern const List *trial_set_views(const List *uses);

#endif
