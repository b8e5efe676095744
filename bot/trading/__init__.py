"""From target weights to a plan and orders; the schedule, the guards and manual commands."""
