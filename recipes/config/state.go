package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/confighistory"
)

// parallelReads is how many values or revisions are read at a time.
const parallelReads = 32

// A state is what the servers hold for one value and its history.
type state struct {
	client *client.Client
	path   string
	data   []byte       // only after readData
	stat   *client.Stat // nil if the node is missing
	acl    []client.ACL

	dir       *client.Stat // nil if there is no history
	dirACL    []client.ACL
	revisions []int64
}

// readState takes one round trip, and leaves out the value's data.
func readState(ctx context.Context, c *client.Client, path string) (*state, error) {
	s, dir := &state{client: c, path: path}, confighistory.Dir(path)
	var reads errgroup.Group
	var names []string
	reads.Go(func() (err error) { s.acl, s.stat, err = c.GetACL(ctx, path); return nilIfMissing(err) })
	reads.Go(func() (err error) { s.dirACL, _, err = c.GetACL(ctx, dir); return nilIfMissing(err) })
	reads.Go(func() (err error) { names, s.dir, err = c.Children(ctx, dir); return nilIfMissing(err) })
	err := reads.Wait()
	s.revisions = confighistory.Revisions(names)
	return s, err
}

func (s *state) readData(ctx context.Context) (err error) {
	if s.stat != nil {
		s.data, s.stat, err = s.client.Get(ctx, s.path)
	}
	return nilIfMissing(err)
}

// readForChange reads the old data only if the history may lack it.
func readForChange(ctx context.Context, c *client.Client, change Change) (*state, error) {
	if change.history == 0 {
		_, stat, err := c.Exists(ctx, change.path)
		return &state{client: c, path: change.path, stat: stat}, err
	}
	s, err := readState(ctx, c, change.path)
	if err == nil && !s.recorded() {
		err = s.readData(ctx)
	}
	return s, err
}

func nilIfMissing(err error) error {
	if errors.Is(err, client.ErrNoNode) {
		return nil
	}
	return err
}

// recorded reports whether the value's last write also extended its history.
func (s *state) recorded() bool { return s.stat != nil && s.dir != nil && s.dir.Mzxid == s.stat.Mzxid }

func (s *state) nextRevision() int64 {
	if len(s.revisions) == 0 {
		return 1
	}
	return s.revisions[len(s.revisions)-1] + 1
}

func readRecord(ctx context.Context, c *client.Client, path string, revision int64) (confighistory.Record, *client.Stat, error) {
	data, stat, err := c.Get(ctx, confighistory.RecordPath(path, revision))
	if err != nil {
		return confighistory.Record{}, nil, err
	}
	record, err := confighistory.Decode(data)
	return record, stat, err
}

// unrecorded returns a record of the value if the history lacks one, because
// another client wrote it.
func (s *state) unrecorded(ctx context.Context) (confighistory.Record, bool) {
	if len(s.data) == 0 || s.recorded() {
		return confighistory.Record{}, false
	}
	if len(s.revisions) > 0 {
		newest, _, err := readRecord(ctx, s.client, s.path, s.nextRevision()-1)
		if err == nil && bytes.Equal(newest.Data, s.data) {
			return confighistory.Record{}, false
		}
	}
	return confighistory.Record{Time: time.UnixMilli(s.stat.Mtime).UTC(), Data: s.data}, true
}

// appendOps returns the operations that add record and leave keep revisions.
// They fail if the history has changed since it was read.
func (s *state) appendOps(record confighistory.Record, keep int) ([]client.Op, error) {
	data, err := record.Encode()
	ops := []client.Op{
		client.SetOp(confighistory.Dir(s.path), nil, s.dir.Version),
		client.CreateOp(confighistory.RecordPath(s.path, s.nextRevision()), data, client.Persistent, client.WithACL(s.acl...)),
	}
	for _, revision := range s.revisions[:max(0, len(s.revisions)+1-keep)] {
		ops = append(ops, client.DeleteOp(confighistory.RecordPath(s.path, revision), client.AnyVersion))
	}
	return ops, err
}

// prepareHistory makes the history ready for the next record: it exists, is no
// more readable than the value, and holds the value that is about to be replaced.
func (s *state) prepareHistory(ctx context.Context) error {
	if err := s.settleACL(ctx); err != nil {
		return err
	}
	if s.dir == nil {
		_, err := s.client.Create(ctx, confighistory.Dir(s.path), nil, client.Persistent,
			client.WithACL(historyACL(s.acl)...), client.WithParents(client.Persistent))
		if err != nil {
			return repeatable(err)
		}
		s.dir = new(client.Stat)
	} else if s.stat != nil && !sameACL(s.dirACL, historyACL(s.acl)) {
		if err := s.restrictHistory(ctx); err != nil {
			return repeatable(err)
		}
	}

	record, found := s.unrecorded(ctx)
	if !found {
		return nil
	}
	ops, err := s.appendOps(record, len(s.revisions)+1)
	if err != nil {
		return err
	}
	results, err := s.client.Multi(ctx, append(ops, client.CheckOp(s.path, s.stat.Version))...)
	if err != nil {
		return repeatable(err)
	}
	s.dir, s.revisions = results[0].Stat, append(s.revisions, s.nextRevision())
	return nil
}

// repeatable is for the error of a preparation, which a new plan can redo.
func repeatable(err error) error {
	if errors.Is(err, client.ErrOutcomeUnknown) {
		return errOutdated
	}
	return err
}

// settleACL sets acl to what the value has or will have. A deleted value comes
// back as private as it was.
func (s *state) settleACL(ctx context.Context) (err error) {
	switch {
	case s.stat != nil:
	case len(s.revisions) == 0:
		s.acl = s.client.DefaultACL()
		return nil
	default:
		s.acl, _, err = s.client.GetACL(ctx, confighistory.RecordPath(s.path, s.nextRevision()-1))
	}
	if slices.ContainsFunc(s.acl, func(e client.ACL) bool { return e.Scheme == "digest" && strings.HasSuffix(e.ID, ":x") }) {
		return fmt.Errorf("%w: copying the value's ACL needs its ADMIN permission; get that or publish with no history", client.ErrNoAuth)
	}
	return err
}

// restrictHistory follows a change of the value's ACL. Old revisions lose
// readers but never gain any, and those that cannot be restricted are removed.
func (s *state) restrictHistory(ctx context.Context) error {
	var kept []int64
	for _, revision := range s.revisions {
		record := confighistory.RecordPath(s.path, revision)
		old, stat, err := s.client.GetACL(ctx, record)
		if acl := intersectACL(old, s.acl); err == nil && !sameACL(acl, old) {
			_, err = s.client.SetACL(ctx, record, acl, stat.Aversion)
		}
		if err == nil {
			kept = append(kept, revision)
		} else if errors.Is(err, client.ErrNoAuth) || errors.Is(err, client.ErrInvalidACL) {
			err = s.client.Delete(ctx, record, client.AnyVersion)
		}
		if err != nil {
			return err
		}
	}
	s.revisions = kept
	_, err := s.client.SetACL(ctx, confighistory.Dir(s.path), historyACL(s.acl), client.AnyVersion)
	if errors.Is(err, client.ErrNoAuth) {
		return nil // it shows only revision numbers
	}
	return err
}

// historyACL lets those who may write a value add and remove its revisions.
func historyACL(value []client.ACL) []client.ACL {
	acl := slices.Clone(value)
	for i, entry := range acl {
		if acl[i].Perms &^= zk.PermCreate | zk.PermDelete; entry.Perms&zk.PermWrite != 0 {
			acl[i].Perms |= zk.PermCreate | zk.PermDelete
		}
	}
	return acl
}

// intersectACL grants only what both lists do.
func intersectACL(a, b []client.ACL) []client.ACL {
	var both []client.ACL
	for _, x := range a {
		for _, y := range b {
			narrower := x
			if x.Scheme == "world" {
				narrower = y
			} else if y.Scheme != "world" && (x.Scheme != y.Scheme || x.ID != y.ID) {
				continue
			}
			if narrower.Perms = x.Perms & y.Perms; narrower.Perms != 0 && !slices.Contains(both, narrower) {
				both = append(both, narrower)
			}
		}
	}
	return both
}

func sameACL(a, b []client.ACL) bool {
	within := func(a, b []client.ACL) bool {
		return !slices.ContainsFunc(a, func(entry client.ACL) bool { return !slices.Contains(b, entry) })
	}
	return within(a, b) && within(b, a)
}
