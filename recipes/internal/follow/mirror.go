package follow

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-zk/paddock/client"
)

// parallelReads is how many requests a mirror pipelines.
const parallelReads = 128

// aspects are the two things that can be read and watched on a node.
type aspects uint8

const (
	ownData aspects = 1 << iota
	childNames
)

// A node is a path that the mirror knows of. It keeps no data.
type node struct {
	path     string
	parent   *node
	children map[string]*node // by name
	follows  aspects
	listedIn uint64 // the last pass in which its parent's listing named it

	dataWatch, childWatch *client.Watch
	dropped               bool
}

// A mirror works out what to read. Only what events call is safe for concurrent use.
type mirror struct {
	target     Target
	root       *node
	pass       uint64
	unreadable map[*node]bool

	journal

	stopHints func()      // nil without hints
	hinted    atomic.Bool // since the root's child watch last fired

	fired    chan struct{} // signalled by wake
	mu       sync.Mutex
	stale    map[*node]aspects
	arrivals []string // hinted names of the root's children
}

func newMirror(target Target) *mirror {
	follows := map[Scope]aspects{Node: ownData, Children: childNames, Tree: ownData | childNames}
	return &mirror{
		target: target, root: &node{path: target.Path, follows: follows[target.Scope]},
		unreadable: map[*node]bool{},
		journal:    journal{changes: map[string]Change{}, taken: map[string]*client.Stat{}, failures: map[string]string{}},
		fired:      make(chan struct{}, 1), stale: map[*node]aspects{},
	}
}

func (m *mirror) mark(n *node, what aspects) {
	m.mu.Lock()
	m.stale[n] |= what
	m.mu.Unlock()
	m.wake()
}

func (m *mirror) wake() {
	select {
	case m.fired <- struct{}{}:
	default:
	}
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, child := range n.children {
		child.walk(visit)
	}
}

// invalidate has everything read again: watches can miss changes on a reconnect.
func (m *mirror) invalidate() {
	m.endHints() // they ended with the last connection
	m.root.walk(func(n *node) { m.mark(n, n.follows) })
}

func (m *mirror) retryUnreadable() {
	for n := range m.unreadable {
		m.mark(n, n.follows)
	}
}

func (m *mirror) stop() {
	m.root.walk((*node).unwatch)
	m.endHints()
}

func (n *node) unwatch() {
	n.dataWatch.Stop()
	n.childWatch.Stop()
}

// A reading is the result of reading some aspects of one node.
type reading struct {
	node  *node
	what  aspects
	data  []byte
	stat  *client.Stat
	names []string
	err   error
}

// catchUp reads what is stale and the nodes which that reveals. It reports
// false if the connection was lost meanwhile.
//
// A watch fires before any reply that shows its change. So when a pass leaves
// nothing stale, all that was read still held at its end.
func (m *mirror) catchUp(ctx context.Context, s *client.Session) bool {
	passes := 1
	if m.target.Scope == Tree {
		passes = maxPasses
	}
	var revealed []reading
	for ; ; passes-- {
		readings := revealed
		if passes > 0 {
			readings = m.takeStale(readings)
		}
		if len(readings) == 0 {
			return true
		}
		m.readAll(ctx, s, readings)
		if ctx.Err() != nil || s.Err() != nil {
			return false
		}
		revealed = m.absorb(readings)
		m.adjustHints(s)
	}
}

// takeStale adds the stale nodes to revealed, which have no watch to fire yet.
func (m *mirror) takeStale(revealed []reading) []reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	for n, what := range m.stale {
		if !n.dropped {
			revealed = append(revealed, reading{node: n, what: what})
		}
	}
	m.stale = map[*node]aspects{} // clear would keep, and scan, the room of a resync
	for _, name := range m.arrivals {
		if m.root.children != nil { // or else it has gone, and will be listed when it is back
			revealed, _ = m.reveal(m.root, name, revealed)
		}
	}
	m.arrivals = nil
	return revealed
}

func (m *mirror) readAll(ctx context.Context, s *client.Session, readings []reading) {
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i := range readings[1:] {
		reads.Go(func() error { m.read(ctx, s, &readings[i+1]); return nil })
	}
	m.read(ctx, s, &readings[0])
	_ = reads.Wait() // each reading holds its own error
}

func (m *mirror) read(ctx context.Context, s *client.Session, r *reading) {
	n := r.node
	keep := func(slot **client.Watch, watch *client.Watch, fired func(client.Event)) {
		(*slot).Stop()
		if *slot = watch; watch != nil {
			watch.Notify(fired)
		}
	}
	var watch *client.Watch
	if r.what&ownData != 0 {
		r.data, r.stat, watch, r.err = s.GetW(ctx, n.path)
		keep(&n.dataWatch, watch, func(client.Event) { m.mark(n, ownData) })
	}
	if r.what&childNames != 0 && r.err == nil {
		r.names, _, watch, r.err = s.ChildrenW(ctx, n.path)
		keep(&n.childWatch, watch, func(event client.Event) { m.childrenChanged(n, event) })
	}
	if n == m.root && errors.Is(r.err, client.ErrNoNode) {
		// Other nodes come back by their parent's listing.
		exists, _, watch, err := s.ExistsW(ctx, n.path)
		keep(&n.dataWatch, watch, func(client.Event) { m.mark(n, n.follows) })
		if err != nil {
			r.err = err
		} else if exists {
			m.mark(n, n.follows)
		}
	}
}

// absorb records readings, and returns the nodes that they reveal.
func (m *mirror) absorb(readings []reading) (revealed []reading) {
	m.pass++
	// Deletions go first: a listing of the same pass may show the name again.
	for _, r := range readings {
		if errors.Is(r.err, client.ErrNoNode) {
			m.drop(r.node)
		}
	}
	for _, r := range readings {
		n := r.node
		if n.dropped || errors.Is(r.err, client.ErrNoNode) {
			continue
		}
		if n == m.root {
			m.missing = false
		}
		if r.err != nil {
			m.unreadable[n] = true
			m.changes[n.path] = Change{Path: n.path, Err: r.err}
			continue
		}
		if r.stat != nil || m.unreadable[n] && n.follows == childNames {
			m.changes[n.path] = Change{Path: n.path, Data: r.data, Stat: r.stat}
		}
		if r.what == n.follows {
			delete(m.unreadable, n)
		}
		if r.what&childNames != 0 {
			revealed = m.list(n, r.names, revealed)
		}
	}
	return slices.DeleteFunc(revealed, func(r reading) bool { return r.node.dropped })
}

func (m *mirror) list(n *node, names []string, revealed []reading) []reading {
	if n.children == nil && len(names) > 0 {
		n.children = make(map[string]*node, len(names))
	}
	listed := 0
	for _, name := range names {
		var child *node
		if revealed, child = m.reveal(n, name, revealed); child != nil {
			child.listedIn = m.pass
			listed++
		}
	}
	if listed < len(n.children) {
		for _, child := range n.children {
			if child.listedIn != m.pass {
				m.drop(child)
			}
		}
	}
	return revealed
}

// reveal returns n's child, or nil if it is skipped. A new one is added to revealed.
func (m *mirror) reveal(n *node, name string, revealed []reading) ([]reading, *node) {
	child := n.children[name]
	if child != nil || m.target.Skip != nil && m.target.Skip(name) {
		return revealed, child
	}
	child = &node{path: client.Join(n.path, name), parent: n, follows: ownData}
	if m.target.Scope == Tree {
		child.follows |= childNames
	}
	n.children[name] = child
	return append(revealed, reading{node: child, what: child.follows}), child
}

// drop forgets a deleted node and all below it. The root stays, to be awaited.
func (m *mirror) drop(top *node) {
	if top.dropped {
		return
	}
	top.walk(func(n *node) {
		m.changes[n.path] = Change{Path: n.path}
		delete(m.unreadable, n)
		if n != m.root {
			n.dropped = true
			n.unwatch()
		}
	})
	if top == m.root {
		top.children, m.missing = nil, true
	} else {
		delete(top.parent.children, top.path[strings.LastIndexByte(top.path, '/')+1:])
	}
}
