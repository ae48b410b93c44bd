package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/paddock-zk/paddock/server/internal/membership"
	"github.com/paddock-zk/paddock/server/internal/peer"
)

// ErrNotServing says that this member lost its quorum, or stopped, before the outcome was known.
var ErrNotServing = errors.New("this member is not serving")

const (
	// handOverLimit bounds how long a stopping leader waits for a successor.
	handOverLimit = 2 * time.Second
	// maxBacklog is how many bytes may wait for the log before bulky submissions are held back.
	maxBacklog = 16 << 20
	// smallSubmission is never held back, so that a flood of large writes does not keep sessions from attaching.
	smallSubmission = 2 << 10
)

// Node runs a core. There is no loop that owns it: whichever goroutine has an input takes the lock and does the work,
// which saves a hand-off on each step of a write.
type Node struct {
	cfg     *Config
	applier *applier
	network *peer.Network // nil for a standalone server
	wake    chan struct{} // signalled when a queue needs a worker

	stop    context.CancelFunc
	stopped context.Context
	running sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond // broadcast after each input
	core    *core
	disk    queue[diskJob]
	applies queue[applyJob]
	unsent  []peer.Link
	timings Timings
}

// Open recovers the replicated state. Nothing else happens until Start.
func Open(cfg Config, network peer.Config) (*Node, error) {
	n := &Node{cfg: &cfg, wake: make(chan struct{}, 1)}
	n.changed.L = &n.mu
	n.stopped, n.stop = context.WithCancel(context.Background())
	var err error
	if n.applier, err = openApplier(n.cfg, n.running.Go); err != nil {
		return nil, err
	}
	if len(cfg.Members) > 0 {
		if n.network, err = peer.Listen(network, cfg.ID, cfg.Members, (*peerHandler)(n)); err != nil {
			return nil, err
		}
	}
	n.core = newCore(n.cfg, (*nodeHost)(n), n.applier, rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())))
	return n, nil
}

// Start joins the ensemble. A standalone server is serving when Start returns.
func (n *Node) Start() error {
	for range workers {
		n.running.Go(n.work)
	}
	n.running.Go(n.runClock)
	n.input(func(*core) {})
	if n.network != nil {
		n.network.Start()
		return nil
	}
	var err error
	n.await(func(c *core) bool {
		err = errors.Join(c.catchUp.failure, c.stats.DiskError)
		return err != nil || c.stats.Tenure != 0
	})
	return err
}

// input runs f on the core, and then does the work that follows from it.
func (n *Node) input(f func(*core)) {
	n.mu.Lock()
	n.inputLocked(f)
}

// inputLocked releases the lock. Sockets are written to, and a worker is woken, only after that.
func (n *Node) inputLocked(f func(*core)) {
	f(n.core)
	n.core.settle()
	var room [8]peer.Link
	unsent := append(room[:0], n.unsent...)
	n.unsent = n.unsent[:0]
	needsWorker := n.disk.needsWorker() || n.applies.needsWorker()
	n.mu.Unlock()
	n.changed.Broadcast()
	for _, link := range unsent {
		link.Flush()
	}
	if needsWorker {
		select {
		case n.wake <- struct{}{}:
		default:
		}
	}
}

// await returns once done is true or the Node has stopped.
func (n *Node) await(done func(*core) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for !done(n.core) && n.stopped.Err() == nil {
		n.changed.Wait()
	}
}

// Submit queues commands for the Machine, and copies them. It reports false if the tenure is over.
func (n *Node) Submit(tenure Tenure, commands []byte) (accepted bool) {
	n.mu.Lock()
	for len(commands) > smallSubmission && n.core.outbox.bytes > maxBacklog {
		n.changed.Wait()
	}
	n.inputLocked(func(c *core) { accepted = c.submit(tenure, commands) })
	return accepted
}

// Barrier returns once this member has applied all that was committed before the call, as a quorum confirms.
func (n *Node) Barrier(ctx context.Context) error { return n.call(ctx, (*core).barrier) }

// Ready waits for this member to serve, and then for a Barrier.
func (n *Node) Ready(ctx context.Context) error {
	for {
		// The clock wakes this often enough to notice the end of ctx.
		n.await(func(c *core) bool { return c.outbox.serving && c.stats.Tenure != 0 || ctx.Err() != nil })
		if err := n.Barrier(ctx); ctx.Err() != nil || n.stopped.Err() != nil || err == nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
}

// Reconfigure changes the members, if their version is fromVersion or that is -1, and returns once the change is whole.
func (n *Node) Reconfigure(ctx context.Context, change membership.Change, fromVersion int64) error {
	return n.call(ctx, func(c *core, done func(error)) { c.reconfigure(change, fromVersion, done) })
}

func (n *Node) call(ctx context.Context, start func(*core, func(error))) error {
	outcome := make(chan error, 1)
	n.input(func(c *core) { start(c, func(err error) { outcome <- err }) })
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-n.stopped.Done():
		return ErrNotServing
	}
}

// HandOver makes this member stand no more, and waits a short while for another to lead if it was the leader.
func (n *Node) HandOver() {
	var over func(*core) bool
	n.input(func(c *core) { over = c.resign() })
	n.await(over)
}

// Close stops the Node and closes the store.
func (n *Node) Close() error {
	n.stop()
	n.input(func(c *core) { c.stop() })
	if n.network != nil {
		n.network.Close()
	}
	n.running.Wait()
	vote := n.cfg.Store.Vote()
	vote.Commit = max(vote.Commit, n.applier.at.Index)
	return n.cfg.Store.Close(vote)
}

func (n *Node) runClock() {
	ticker := time.NewTicker(n.core.beat)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ticker.C:
			n.input(func(c *core) {
				now := time.Now()
				c.tick(now.Sub(last))
				last = now
			})
		case <-n.stopped.Done():
			return
		}
	}
}

// nodeHost is a Node as its core sees it. The lock is held in every call.
type nodeHost Node

func (h *nodeHost) write(job diskJob)    { h.disk.push(job) }
func (h *nodeHost) apply(job applyJob)   { h.applies.push(job) }
func (h *nodeHost) wallClock() time.Time { return time.Now() }

func (h *nodeHost) committed(took time.Duration) { h.timings.Commit.Observe(took, 1) }

func (h *nodeHost) setPeers(members membership.Set, ensemble uint64) {
	if h.network != nil {
		h.network.SetMembers(members, ensemble)
	}
}

func (h *nodeHost) send(to peerID, m *message) {
	if link := h.network.Link(to.serverID(), m.lane()); link != nil {
		link.Send(m.append)
		if last := len(h.unsent) - 1; last < 0 || h.unsent[last] != link {
			h.unsent = append(h.unsent, link)
		}
	}
}

func (h *nodeHost) fetch(from peerID, proof bool) (abort func()) {
	ctx, cancel := context.WithCancel(h.stopped)
	h.running.Go(func() {
		defer cancel()
		var s *snapshot
		err := h.network.Fetch(ctx, from.serverID(), proof, func(r io.Reader) (err error) {
			s, err = receiveSnapshot(h.cfg, from, r)
			return err
		})
		(*Node)(h).input(func(c *core) { c.fetched(s, err) })
	})
	return cancel
}

// peerHandler is a Node as the network sees it.
type peerHandler Node

func (h *peerHandler) Receive(from int64, payloads [][]byte) error {
	var room [8]*message
	messages := room[:0]
	for _, payload := range payloads {
		m, err := decodeMessage(payload)
		if err != nil {
			return fmt.Errorf("reading a message: %w", err)
		}
		messages = append(messages, m)
	}
	(*Node)(h).input(func(c *core) {
		for _, m := range messages {
			c.receive(peerOf(from), m)
		}
	})
	return nil
}

func (h *peerHandler) Up(id int64) { (*Node)(h).input(func(c *core) { c.linkUp(peerOf(id)) }) }

func (h *peerHandler) Down(id int64, foreign bool) {
	(*Node)(h).input(func(c *core) { c.linkDown(peerOf(id), foreign) })
}

func (h *peerHandler) Snapshot(ctx context.Context, proof bool, w io.Writer) error {
	var transfer func(io.Writer) error
	err := (*Node)(h).call(ctx, func(c *core, done func(error)) {
		c.offer(proof, func(t func(io.Writer) error, err error) {
			transfer = t
			done(err)
		})
	})
	if err != nil {
		return err
	}
	return transfer(w)
}
