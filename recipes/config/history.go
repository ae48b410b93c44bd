package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/confighistory"
)

// Revision is one entry of a value's history.
type Revision struct {
	// Number counts a value's revisions from 1.
	Number int64
	// Author is empty for a value that another client wrote as plain bytes.
	Author  string
	Comment string
	Time    time.Time
	// Deleted marks a revision that removed the value, and has no Data.
	Deleted bool
	// Current marks the revision that the node holds now.
	Current bool
	Data    []byte
}

// History returns the kept revisions of the value at path, oldest first, without
// those that the client may not read or that are damaged. Of what other clients
// wrote directly it has the present value, and each one that a publisher replaced.
func History(ctx context.Context, c *client.Client, path string) ([]Revision, error) {
	revisions, _, err := history(ctx, c, path)
	return revisions, failure(path, err)
}

func history(ctx context.Context, c *client.Client, path string) ([]Revision, Version, error) {
	if err := c.Sync(ctx, path); err != nil {
		return nil, Absent, err
	}
	s, err := readState(ctx, c, path)
	if err == nil {
		err = s.readData(ctx)
	}
	if err == nil && s.stat == nil && len(s.revisions) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return nil, Absent, err
	}

	revisions := make([]Revision, len(s.revisions))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, number := range s.revisions {
		reads.Go(func() error {
			record, stat, err := readRecord(ctx, c, path, number)
			if err == nil {
				revisions[i] = newRevision(number, record)
			} else if stat != nil || errors.Is(err, client.ErrNoNode) || errors.Is(err, client.ErrNoAuth) {
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, Absent, err
	}
	revisions = slices.DeleteFunc(revisions, func(r Revision) bool { return r.Number == 0 })
	if record, found := s.unrecorded(ctx); found {
		revisions = append(revisions, newRevision(s.nextRevision(), record))
	}
	if len(revisions) > 0 {
		newest := &revisions[len(revisions)-1]
		newest.Current = len(s.data) > 0 && slices.Equal(newest.Data, s.data)
	}
	return revisions, versionOf(s.stat), nil
}

func newRevision(number int64, r confighistory.Record) Revision {
	return Revision{Number: number, Author: r.Author, Comment: r.Comment, Time: r.Time, Deleted: r.Deleted, Data: r.Data}
}

// Previous stands in a Rollback for the last value before the present
// state. Rolling back to it twice returns to the start.
const Previous int64 = 0

// Rollback publishes the bytes of an earlier revision as a new one, if they are
// still a valid T. It brings back a deleted value too. It fails with ErrConflict
// if the value changes meanwhile.
func Rollback[T any](ctx context.Context, c *client.Client, path string, revision int64, options ...Option) (Version, error) {
	revisions, version, err := history(ctx, c, path)
	if err != nil {
		return Absent, failure(path, err)
	}
	for _, r := range slices.Backward(revisions) {
		if r.Deleted || r.Number != revision && (revision != Previous || r.Current) {
			continue
		}
		change := Change{settings: newSettings[T](options), path: path, data: r.Data}
		_, change.err = decode[T](change.codec, r.Data)
		change.expected = cmp.Or(change.expected, &version)
		change.comment = cmp.Or(change.comment, fmt.Sprintf("roll back to revision %d", r.Number))
		return Commit(ctx, c, change)
	}
	if revision == Previous {
		return Absent, failure(path, fmt.Errorf("%w: the history holds no earlier value", ErrNoRevision))
	}
	return Absent, failure(path, fmt.Errorf("%w: the history holds no value as revision %d", ErrNoRevision, revision))
}
