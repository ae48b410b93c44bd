package config

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/confighistory"
)

// Commit applies all of the changes or none, adds each to its value's history,
// and returns the version that the values now have.
//
// It applies them at most once: after a lost reply it looks for its own record
// in the history. If it cannot, because ctx ends, the error is a
// client.ErrOutcomeUnknown. The request holds each value twice, which limits
// their total size to half of a request, by default about 500 KiB.
func Commit(ctx context.Context, c *client.Client, changes ...Change) (Version, error) {
	if err := checkChanges(changes); err != nil {
		return Absent, err
	}
	if change := changes[0]; len(changes) == 1 && change.overwrites() {
		if stat, err := c.Set(ctx, change.path, change.data, client.AnyVersion); err == nil {
			return Version(stat.Mzxid), nil
		} else if !errors.Is(err, client.ErrNoNode) {
			return Absent, fmt.Errorf("config: %w", err)
		}
	}
	for caughtUp := false; ; {
		t := transaction{client: c, id: rand.Text()}
		err := t.plan(ctx, changes)
		if (errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound)) && !caughtUp {
			// Our server may only be behind the one that the caller read from.
			caughtUp, err = true, cmp.Or(c.Barrier(ctx), errOutdated)
		}
		var version Version
		if err == nil {
			version, err = t.commit(ctx)
		}
		if !errors.Is(err, errOutdated) {
			return version, err
		}
	}
}

// errOutdated means that nothing was applied and a new plan is needed.
var errOutdated = errors.New("the plan is out of date")

// lostRace reports whether a write failed because the nodes had changed.
func lostRace(err error) bool {
	return errors.Is(err, client.ErrBadVersion) || errors.Is(err, client.ErrNodeExists) || errors.Is(err, client.ErrNoNode)
}

func checkChanges(changes []Change) error {
	if len(changes) == 0 {
		return errors.New("config: nothing to commit")
	}
	seen := map[string]bool{}
	for _, change := range changes {
		err := cmp.Or(client.ValidatePath(change.path), change.err)
		if _, isHistory := confighistory.ValueOf(change.path); isHistory || change.path == "/" {
			err = fmt.Errorf("%w: neither the root nor a history can hold a value", client.ErrInvalidPath)
		}
		if seen[change.path] {
			err = errors.New("it is changed twice in one commit")
		}
		if seen[change.path] = true; err != nil {
			return failure(change.path, err)
		}
	}
	return checkDeletions(changes)
}

// checkDeletions refuses to write below a deleted value. The servers' refusal
// would look like a lost race, and be tried again for ever.
func checkDeletions(changes []Change) error {
	deleted := map[string]bool{}
	for _, change := range changes {
		deleted[change.path] = change.deletes
	}
	for _, change := range changes {
		if parent := path.Dir(change.path); deleted[parent] && !change.deletes {
			return failure(change.path, fmt.Errorf("%w: the same commit deletes %q", client.ErrBadArguments, parent))
		}
	}
	return nil
}

// A transaction is one attempt at a Commit.
type transaction struct {
	client *client.Client
	id     string
	ops    []client.Op
	// witness is a revision that exists with id if and only if ops were applied.
	witness struct {
		path     string
		revision int64
	}
}

func (t *transaction) plan(ctx context.Context, changes []Change) error {
	states := make([]*state, len(changes))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, change := range changes {
		reads.Go(func() (err error) {
			if states[i], err = readForChange(ctx, t.client, change); err == nil {
				err = change.check(states[i].stat)
			}
			return failure(change.path, err)
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	for i, change := range changes {
		if err := t.add(ctx, change, states[i]); lostRace(err) {
			return errOutdated
		} else if err != nil {
			return failure(change.path, err)
		}
	}
	return nil
}

// overwrites reports whether the change depends on nothing that is stored.
func (c Change) overwrites() bool { return c.history == 0 && c.expected == nil && !c.deletes }

func (c Change) check(stat *client.Stat) error {
	switch {
	case c.expected != nil && *c.expected != versionOf(stat):
		return fmt.Errorf("%w: it is at version %d, not %d", ErrConflict, versionOf(stat), *c.expected)
	case c.deletes && stat == nil:
		return ErrNotFound
	}
	return nil
}

func (t *transaction) add(ctx context.Context, change Change, s *state) error {
	if change.history > 0 {
		if err := s.prepareHistory(ctx); err != nil {
			return fmt.Errorf("keeping its history: %w", err)
		}
		record := confighistory.Record{
			Author: cmp.Or(change.author, defaultAuthor()), Comment: change.comment, Time: time.Now().UTC(),
			Deleted: change.deletes, Transaction: t.id, Data: change.data,
		}
		ops, err := s.appendOps(record, change.history)
		if err != nil {
			return err
		}
		t.ops = append(t.ops, ops...)
		t.witness.path, t.witness.revision = change.path, s.nextRevision()
	}
	switch {
	case change.deletes:
		t.ops = append(t.ops, client.DeleteOp(s.path, s.stat.Version))
	case s.stat != nil:
		t.ops = append(t.ops, client.SetOp(s.path, change.data, s.stat.Version))
	case change.history > 0:
		t.ops = append(t.ops, client.CreateOp(s.path, change.data, client.Persistent, client.WithACL(s.acl...)))
	default:
		// Only a set returns the version.
		t.ops = append(t.ops, client.CreateOp(s.path, nil, client.Persistent), client.SetOp(s.path, change.data, 0))
		return t.client.EnsurePath(ctx, path.Dir(s.path), client.Persistent)
	}
	return nil
}

func (t *transaction) commit(ctx context.Context) (Version, error) {
	results, err := t.client.Multi(ctx, t.ops...)
	unanswered := err
	// The witness can be created only once, so sending again is safe, and once a
	// copy is refused no earlier one can still be applied.
	for errors.Is(err, client.ErrOutcomeUnknown) && t.witness.path != "" && ctx.Err() == nil {
		results, err = t.client.Multi(ctx, t.ops...)
	}
	if err == nil {
		i := slices.IndexFunc(results, func(r client.Result) bool { return r.Stat != nil })
		if i < 0 {
			return Absent, nil
		}
		return Version(results[i].Stat.Mzxid), nil
	}
	if errors.Is(unanswered, client.ErrOutcomeUnknown) {
		version, known := t.outcome(ctx)
		if !known || version == Absent && !lostRace(err) {
			return Absent, fmt.Errorf("config: %w", unanswered)
		}
		if version != Absent {
			return version, nil
		}
	}
	if lostRace(err) {
		return Absent, errOutdated
	}
	return Absent, fmt.Errorf("config: %w", err)
}

// outcome returns the version that the transaction gave, or Absent if it was
// not applied.
func (t *transaction) outcome(ctx context.Context) (version Version, known bool) {
	if t.witness.path == "" {
		return Absent, false
	}
	record, stat, err := readRecord(ctx, t.client, t.witness.path, t.witness.revision)
	if errors.Is(err, client.ErrNoNode) {
		// Either it was never made, or later revisions have pushed it out.
		s, err := readState(ctx, t.client, t.witness.path)
		return Absent, err == nil && s.nextRevision() == t.witness.revision
	}
	if err != nil || record.Transaction != t.id {
		return Absent, err == nil
	}
	return Version(stat.Czxid), true
}
