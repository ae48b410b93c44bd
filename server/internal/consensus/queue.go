package consensus

import "slices"

// queue holds jobs that must be done in order, by one worker at a time. The Node's lock guards it, and raft's own
// limits bound its length.
type queue[T any] struct {
	jobs    []T
	claimed bool
}

func (q *queue[T]) push(job T) { q.jobs = append(q.jobs, job) }

func (q *queue[T]) needsWorker() bool { return len(q.jobs) > 0 && !q.claimed }

// claim returns the waiting jobs, or nil if there is nothing to do. They may be read without the lock until release.
func (q *queue[T]) claim() []T {
	if !q.needsWorker() {
		return nil
	}
	q.claimed = true
	return q.jobs
}

// release ends a claim, of which the first jobs are done.
func (q *queue[T]) release(done int) { q.jobs, q.claimed = slices.Delete(q.jobs, 0, done), false }
