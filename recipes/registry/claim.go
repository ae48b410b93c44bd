package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/instance"
)

// A claim is one Register call's hold on the node of its ID.
//
// A write cannot name the node it means: a successor has the same path and, being
// new, often the same version. So every creation also sets the service's node,
// and every other write checks that the service's version is still the one read
// before the node was identified.
type claim struct {
	client    *client.Client
	dir, path string
	owner     string // random; in the node's data

	since   int64 // the zxid of the first creation, which ranks claims to an ID
	created int64 // the Czxid of the latest node
	written int64 // its Mzxid
	session int64 // its owner
	madeDir bool  // whether this claim may have created the service's node

	left memory
}

// A memory is the node as a rewrite left it, which saves the reads of frequent
// updates. Versions start again if the service's node is made anew, so it is
// used only for a second, and while the watch on the node cannot have lapsed.
type memory struct {
	sighting
	at           time.Time
	disconnected <-chan struct{}
}

func (m memory) holdsIn(s *client.Session) bool {
	return time.Since(m.at) < time.Second && s.Connected() && m.disconnected == s.Disconnected()
}

// A sighting is what was found at the claim's path.
type sighting struct {
	data  []byte
	stat  *client.Stat // nil if nothing
	ours  bool
	since int64
	guard client.Op // fails if the node may have been replaced since
}

func (c *claim) look(ctx context.Context, s *client.Session) (sighting, error) {
	exists, dir, err := s.Exists(ctx, c.dir)
	if err != nil || !exists {
		return sighting{}, err
	}
	c.rank(dir)
	data, stat, err := s.Get(ctx, c.path)
	if errors.Is(err, client.ErrNoNode) {
		return sighting{}, nil
	}
	if err != nil {
		return sighting{}, err
	}
	record, _ := instance.Decode(data) // an undecodable node ranks by its creation
	return sighting{
		data: data, stat: stat, since: cmp.Or(record.Since, stat.Czxid), guard: client.CheckOp(c.dir, dir.Version),
		ours: record.Owner == c.owner || stat.Czxid == c.created && stat.EphemeralOwner == c.session,
	}, nil
}

// rank notices an ensemble whose zxids have started again, where the service's
// node is older than the claim's own write to it. All claims made there are newer.
func (c *claim) rank(dir *client.Stat) {
	if dir.Mzxid < c.since {
		c.since = 1
	}
}

// persist runs attempt until it is not cut short by a race, a lost reply or the
// end of a session. Attempts look first, so they are safe to repeat.
func (c *claim) persist(ctx context.Context, attempt func(*client.Session) error) error {
	transient := []error{client.ErrOutcomeUnknown, client.ErrSessionExpired, client.ErrBadVersion, client.ErrNodeExists, client.ErrNoNode}
	for {
		s, err := c.client.Session(ctx)
		if err != nil {
			return err
		}
		err = attempt(s)
		if !slices.ContainsFunc(transient, func(target error) bool { return errors.Is(err, target) }) {
			return err
		}
	}
}

// assert makes the node hold want and belong to the current session, unless a
// newer claim has it. Untouched says that nobody else was seen to change it.
func (c *claim) assert(ctx context.Context, want Instance, untouched bool) error {
	probablyFree := c.since == 0
	return c.persist(ctx, func(s *client.Session) error {
		if probablyFree {
			probablyFree = false
			return c.create(ctx, s, want)
		}
		left := c.left
		if c.left = (memory{}); untouched && left.holdsIn(s) {
			return c.rewrite(ctx, s, want, left.sighting)
		}
		found, err := c.look(ctx, s)
		if err != nil {
			return err
		}
		if found.ours {
			c.since, c.created = cmp.Or(c.since, found.since), found.stat.Czxid
		}
		switch {
		case found.stat == nil:
			if err := c.ensureDir(ctx, s); err != nil {
				return err
			}
			return c.create(ctx, s, want)
		case found.ours && found.stat.EphemeralOwner == s.ID():
			return c.rewrite(ctx, s, want, found)
		case !found.ours && c.since != 0 && found.since >= c.since:
			return ErrReplaced
		default: // an older claim, or our own node in a session that is about to expire
			return c.create(ctx, s, want, found.guard, client.DeleteOp(c.path, client.AnyVersion))
		}
	})
}

// ensureDir makes the service's node a container, so that it goes with the service.
func (c *claim) ensureDir(ctx context.Context, s *client.Session) error {
	if err := s.EnsurePath(ctx, path.Dir(c.dir), client.Persistent); err != nil {
		return err
	}
	c.madeDir = true
	return s.EnsurePath(ctx, c.dir, client.Container)
}

func (c *claim) create(ctx context.Context, s *client.Session, want Instance, first ...client.Op) error {
	touch, err := c.touchDir(ctx, s)
	if err != nil {
		return err
	}
	data, err := want.encode(c.owner, c.since)
	if err != nil {
		return err
	}
	results, err := s.Multi(ctx, append(first, client.CreateOp(c.path, data, client.Ephemeral), touch)...)
	if err != nil {
		return err
	}
	zxid := results[len(results)-1].Stat.Mzxid
	c.since, c.created, c.written, c.session = cmp.Or(c.since, zxid), zxid, zxid, s.ID()
	return nil
}

// touchDir raises the version of the service's node and keeps its data. Nearly
// always there is none, and then registrants need not take turns.
func (c *claim) touchDir(ctx context.Context, s *client.Session) (client.Op, error) {
	data, stat, err := s.Get(ctx, c.dir)
	if err != nil {
		return client.Op{}, err
	}
	c.rank(stat)
	if len(data) == 0 {
		return client.SetOp(c.dir, nil, client.AnyVersion), nil
	}
	return client.SetOp(c.dir, data, stat.Version), nil
}

func (c *claim) rewrite(ctx context.Context, s *client.Session, want Instance, found sighting) error {
	since := c.since
	if since == found.stat.Czxid {
		since = 0 // as create wrote it
	}
	data, err := want.encode(c.owner, since)
	if err != nil {
		return err
	}
	if !bytes.Equal(data, found.data) {
		disconnected := s.Disconnected()
		results, err := s.Multi(ctx, found.guard, client.SetOp(c.path, data, found.stat.Version))
		if err != nil {
			return err
		}
		found.data, found.stat = nil, results[1].Stat // with no data to match, the next rewrite writes
		c.left = memory{found, time.Now(), disconnected}
	}
	c.written, c.session = found.stat.Mzxid, s.ID()
	return nil
}

// abandon undoes a first assert that failed, and may have been applied. Nobody
// is left to tell of an error.
func (c *claim) abandon() {
	ctx := c.client.Context()
	_ = c.withdraw(ctx)
	if c.madeDir { // servers sweep only a container that has had a child
		passing := client.Join(c.dir, c.owner)
		_, _ = c.client.Multi(ctx, client.CreateOp(passing, nil, client.Ephemeral), client.DeleteOp(passing, client.AnyVersion))
	}
}

// withdraw removes the node if it is ours.
func (c *claim) withdraw(ctx context.Context) error {
	return c.persist(ctx, func(s *client.Session) error {
		found, err := c.look(ctx, s)
		if err == nil && found.ours {
			_, err = s.Multi(ctx, found.guard, client.DeleteOp(c.path, found.stat.Version))
		} else if found.stat != nil && found.since > c.since {
			err = ErrReplaced
		}
		return err
	})
}
