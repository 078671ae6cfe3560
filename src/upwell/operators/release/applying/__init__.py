"""One pass over a payload: the order of its tasks, and the requests that each makes."""
