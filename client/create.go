package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// Mode is the kind of a node.
type Mode int32

// The kinds of node. A sequential node gets a rising ten-digit number after
// its name. An ephemeral node goes with its session, and a container some time
// after its last child. [WithTTL] gives the persistent kinds a lifetime.
const (
	Persistent           Mode = zk.FlagPersistent
	Ephemeral            Mode = zk.FlagEphemeral
	PersistentSequential Mode = zk.FlagSequence
	EphemeralSequential  Mode = zk.FlagEphemeralSequential
	Container            Mode = zk.FlagContainer
)

func (m Mode) sequential() bool { return m == PersistentSequential || m == EphemeralSequential }
func (m Mode) ephemeral() bool  { return m == Ephemeral || m == EphemeralSequential }

// CreateOption changes how a node is created.
type CreateOption func(*creation)

// WithACL gives the node an ACL other than the client's default.
func WithACL(acl ...ACL) CreateOption {
	return func(c *creation) { c.acl = acl }
}

// WithTTL has a persistent node removed once it has no children and has not
// been changed for ttl. The servers need extendedTypesEnabled=true.
func WithTTL(ttl time.Duration) CreateOption {
	return func(c *creation) { c.ttl, c.expires = ttl, true }
}

// WithParents creates missing ancestors as EnsurePath does with that mode.
func WithParents(mode Mode) CreateOption {
	return func(c *creation) { c.parents, c.makeParents = mode, true }
}

// creation is a checked request to create a node.
type creation struct {
	path        string
	serverPath  string
	data        []byte
	mode        Mode
	acl         []ACL
	ttl         time.Duration
	expires     bool
	parents     Mode
	makeParents bool
}

func (c *Client) newCreation(path string, data []byte, mode Mode, options []CreateOption) (*creation, error) {
	n := &creation{path: path, data: data, mode: mode, acl: c.settings.acl}
	for _, option := range options {
		option(n)
	}
	var err error
	n.serverPath, err = c.chroot.resolve(path, mode.sequential())
	switch {
	case mode < Persistent || mode > Container:
		err = fmt.Errorf("%w: unknown mode %d", ErrBadArguments, mode)
	case n.expires && (mode.ephemeral() || mode == Container || n.ttl < time.Millisecond):
		err = fmt.Errorf("%w: a TTL needs a persistent node and at least 1ms", ErrBadArguments)
	}
	if err != nil {
		return nil, &Error{Op: "create", Path: path, Err: err}
	}
	return n, nil
}

func (n *creation) size() int {
	size := 3*intSize + len(n.serverPath) + len(n.data) + aclSize(n.acl)
	if n.expires {
		size += 2 * intSize
	}
	return size
}

func (n *creation) send(s *Session) (string, error) {
	switch {
	case n.mode == Container: // as a mere flag, ZooKeeper would ignore it
		return s.conn.CreateContainer(n.serverPath, n.data, zk.FlagContainer, n.acl)
	case n.expires && n.mode.sequential():
		return s.conn.CreateTTL(n.serverPath, n.data, zk.FlagPersistentSequentialWithTTL, n.acl, n.ttl)
	case n.expires:
		return s.conn.CreateTTL(n.serverPath, n.data, zk.FlagTTL, n.acl, n.ttl)
	case n.mode.ephemeral():
		s.ephemeral.Store(true)
	}
	return s.conn.Create(n.serverPath, n.data, int32(n.mode), n.acl)
}

// undo removes an ephemeral sequential node whose name nobody learned. Any
// other node may already be in use.
func (n *creation) undo(s *Session, created Created) {
	if n.mode != EphemeralSequential {
		return
	}
	for s.Err() == nil {
		if !unanswered(s.conn.Delete(created.Path, AnyVersion)) {
			return
		}
	}
}

// Created is the result of CreateAndList.
type Created struct {
	Path string
	// Siblings lists the parent's children, the new node included, and Parent
	// is its Stat at that time. Both are nil if no such listing was to be had.
	Siblings []string
	Parent   *Stat
}

// Create makes a node and returns its path. If ctx ends while an ephemeral
// sequential node is being made, the node is removed when the answer comes.
func (o *operations) Create(ctx context.Context, path string, data []byte, mode Mode, options ...CreateOption) (string, error) {
	n, err := o.client.newCreation(path, data, mode, options)
	if err != nil {
		return "", err
	}
	created, err := o.create(ctx, n, call[Created]{send: n.sendAlone})
	return created.Path, err
}

// CreateAndList is Create with a listing of the parent in the same round trip.
func (o *operations) CreateAndList(ctx context.Context, path string, data []byte, mode Mode, options ...CreateOption) (Created, error) {
	n, err := o.client.newCreation(path, data, mode, options)
	if err != nil {
		return Created{}, err
	}
	return o.create(ctx, n, call[Created]{send: n.sendWithListing, followers: 1})
}

func (n *creation) sendAlone(s *Session) (created Created, err error) {
	created.Path, err = n.send(s)
	return created, err
}

// sendWithListing relies on the scheduler for its speed only: the listing
// nearly always reaches the library's queue second, and is dropped if not.
func (n *creation) sendWithListing(s *Session) (Created, error) {
	parent := parentOf(n.serverPath)
	listed := make(chan Created, 1)
	go func() {
		var listing Created
		if names, stat, err := s.conn.Children(parent); err == nil {
			listing.Siblings, listing.Parent = names, stat
		}
		listed <- listing
	}()
	path, err := n.send(s)
	if err != nil {
		return Created{}, err
	}
	created, name := <-listed, path[len(Join(parent, "")):]
	if !slices.Contains(created.Siblings, name) {
		created = Created{}
	}
	created.Path = path
	return created, nil
}

func (o *operations) create(ctx context.Context, n *creation, c call[Created]) (Created, error) {
	c.op, c.path, c.size, c.write, c.undo = "create", n.path, n.size(), true, n.undo
	for {
		created, err := c.do(ctx, o)
		if err == nil {
			created.Path = o.client.chroot.strip(created.Path)
			return created, nil
		}
		if !n.makeParents || !errors.Is(err, ErrNoNode) {
			return Created{}, err
		}
		// Loop, because an empty container can vanish again at any time.
		if err := o.ensure(ctx, parentOf(n.serverPath), n.parents); err != nil {
			return Created{}, err
		}
	}
}

// EnsurePath creates whichever of path and its ancestors are missing, as empty
// nodes with the default ACL. mode is Persistent or Container; a missing chroot
// is always made persistent. It carries on through lost connections.
func (o *operations) EnsurePath(ctx context.Context, path string, mode Mode) error {
	serverPath, err := o.client.chroot.resolve(path, false)
	if err != nil {
		return &Error{Op: "create", Path: path, Err: err}
	}
	// Creating a node that exists would need the right to create it.
	if exists, _, err := o.Exists(ctx, path); exists || err != nil {
		return err
	}
	return o.ensure(ctx, serverPath, mode)
}

func (o *operations) ensure(ctx context.Context, serverPath string, mode Mode) error {
	n := &creation{serverPath: serverPath, path: o.client.chroot.strip(serverPath), data: []byte{}, mode: mode, acl: o.client.settings.acl}
	if mode != Persistent && mode != Container {
		return &Error{Op: "create", Path: n.path, Err: fmt.Errorf("%w: parents must be persistent or containers", ErrBadArguments)}
	}
	if len(serverPath) <= len(o.client.chroot) {
		n.mode = Persistent
	}
	for {
		_, err := call[string]{op: "create", path: n.path, size: n.size(), write: true, repeatable: true, send: n.send}.do(ctx, o)
		if errors.Is(err, ErrNodeExists) {
			return nil
		}
		if !errors.Is(err, ErrNoNode) {
			return err
		}
		if err := o.ensure(ctx, parentOf(serverPath), mode); err != nil {
			return err
		}
	}
}
