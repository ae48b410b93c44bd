package lock

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/contender"
	"github.com/paddock-zk/paddock/recipes/internal/hold"
	"github.com/paddock-zk/paddock/recipes/internal/queue"
)

// memoryOfPath is how long a lock's path is assumed to be as it was left.
const memoryOfPath = time.Second

// Unfair is an exclusive lock without a queue. The holder has the ephemeral
// node "holder" below the lock's path. All waiters watch it and race when it
// goes, so a waiter can starve, and a release costs more the more there are.
// Goroutines that share a client send one of their number to each race.
//
// Each acquisition raises the path's version and keeps its data. Leave that
// data alone while the lock is held, or guarded writes will report it lost.
type Unfair struct {
	client  *client.Client
	path    string
	payload []byte
	parents client.Mode
	left    atomic.Pointer[pathState] // by the last release; saves a read
}

// pathState is the data and version of a lock's path.
type pathState struct {
	data    []byte
	version int32
	at      time.Time
}

// NewUnfair returns the non-fair lock at path. It makes no request.
func NewUnfair(c *client.Client, path string, options ...Option) *Unfair {
	settings := queue.NewSettings(options)
	return &Unfair{client: c, path: path, payload: settings.Payload(), parents: settings.Parents()}
}

// Acquire waits for the lock; see [Acquirer].
func (l *Unfair) Acquire(ctx context.Context) (Hold, error) { return l.acquire(ctx, true) }

// TryAcquire takes the lock if nobody holds it, or fails with [ErrLocked].
func (l *Unfair) TryAcquire(ctx context.Context) (Hold, error) { return l.acquire(ctx, false) }

// Path returns the lock's path.
func (l *Unfair) Path() string { return l.path }

func (l *Unfair) acquire(ctx context.Context, wait bool) (Hold, error) {
	return hold.Acquire(ctx, l.client, l.path, func(s *client.Session) (Hold, error) {
		if !wait {
			return l.attempt(ctx, s, false)
		}
		return inTurn(ctx, l.client, l.path, func() (Hold, error) { return l.attempt(ctx, s, true) })
	})
}

func (l *Unfair) attempt(ctx context.Context, s *client.Session, wait bool) (Hold, error) {
	state, err := l.awaitVacancy(ctx, s, wait)
	if err != nil {
		return nil, err
	}
	b := &bid{lock: l, witness: client.Join(l.path, hold.NewID()+".witness"), state: state}
	h, err := b.race(ctx, s)
	if err != nil && b.sent {
		hold.Withdraw(ctx, s, b)
	}
	return h, err
}

// awaitVacancy returns the state of the path at a moment when the lock was free.
func (l *Unfair) awaitVacancy(ctx context.Context, s *client.Session, wait bool) (pathState, error) {
	if left := l.left.Swap(nil); left != nil && time.Since(left.at) < memoryOfPath {
		return *left, nil
	}
	for {
		data, stat, err := s.Get(ctx, l.path)
		vacant := err == nil && stat.NumChildren == 0
		if errors.Is(err, client.ErrNoNode) {
			err = s.EnsurePath(ctx, l.path, l.parents)
		} else if err == nil && !vacant {
			vacant, err = l.awaitOccupant(ctx, s, wait)
		}
		if err != nil {
			return pathState{}, err
		}
		if vacant {
			return pathState{data: data, version: stat.Version}, nil
		}
	}
}

// awaitOccupant waits for the holder to leave, or for the queue of a fair lock
// on the same path. It reports true if there was neither.
func (l *Unfair) awaitOccupant(ctx context.Context, s *client.Session, wait bool) (bool, error) {
	watch, err := hold.WatchRival(ctx, s, l.path, contender.Unfair)
	if errors.Is(err, client.ErrNoNode) {
		var line []contender.Name
		if line, err = l.line(ctx, s); err == nil && len(line) == 0 {
			return true, nil
		} else if err == nil {
			watch, err = hold.WatchRival(ctx, s, l.path, line[len(line)-1].Node)
		}
	}
	switch {
	case errors.Is(err, client.ErrNoNode):
		return false, nil
	case err != nil:
		return false, err
	case !wait:
		watch.Stop()
		return false, ErrLocked
	}
	_, err = hold.Await(ctx, watch)
	return false, err
}

func (l *Unfair) line(ctx context.Context, s *client.Session) ([]contender.Name, error) {
	nodes, _, err := s.Children(ctx, l.path)
	return contender.Order(nodes), err
}

func (l *Unfair) holderNode() string { return client.Join(l.path, contender.Unfair) }

// bid is one try for the lock, and a hold.Claim. The holder's node has the same
// name for everyone, so two things tie it to the bid: the path's version, which
// any later winner raises, and a uniquely named witness, which keeps the path
// from being removed and counting from zero again.
type bid struct {
	lock    *Unfair
	witness string
	state   pathState // of the path before the bid
	sent    bool      // the bid may have left nodes
	won     bool
	token   atomic.Int64 // the zxid that made both nodes, once known
}

func (b *bid) Node() string { return b.lock.holderNode() }

func (b *bid) Guard() []client.Op {
	return []client.Op{
		client.CheckOp(b.lock.path, b.state.version+1),
		client.CheckOp(b.Node(), client.AnyVersion),
		client.CheckOp(b.witness, client.AnyVersion),
	}
}

// race returns ErrLost if the bid should be made again.
func (b *bid) race(ctx context.Context, s *client.Session) (Hold, error) {
	l := b.lock
	results, err := s.Multi(ctx,
		client.CreateOp(b.Node(), l.payload, client.Ephemeral),
		client.CreateOp(b.witness, []byte{}, client.Ephemeral),
		client.SetOp(l.path, b.state.data, b.state.version))
	b.sent = err == nil || errors.Is(err, client.ErrOutcomeUnknown)
	if err == nil {
		b.token.Store(results[2].Stat.Mzxid)
	} else if b.sent {
		var stat *client.Stat
		if _, stat, err = s.Get(ctx, b.witness); err == nil {
			b.token.Store(stat.Czxid)
		}
	}
	if err == nil && (results == nil || results[2].Stat.NumChildren > 2) {
		var line []contender.Name
		if line, err = l.line(ctx, s); err == nil && len(line) != 1 {
			err = ErrLost // a fair contender may hold already
		}
	}
	if errors.Is(err, client.ErrNodeExists) || errors.Is(err, client.ErrBadVersion) || errors.Is(err, client.ErrNoNode) {
		return nil, ErrLost
	} else if err != nil {
		return nil, err
	}
	b.won = true
	return hold.Grant(ctx, hold.Win{Client: l.client, Session: s, Path: l.path, Claim: b, Token: b.token.Load(), Reused: true})
}

func (b *bid) Remove(ctx context.Context) (stood bool, err error) {
	l := b.lock
	_, err = l.client.Multi(ctx, client.CheckOp(l.path, b.state.version+1),
		client.DeleteOp(b.Node(), client.AnyVersion), client.DeleteOp(b.witness, client.AnyVersion))
	if err == nil {
		if b.won {
			l.left.Store(&pathState{b.state.data, b.state.version + 1, time.Now()})
		}
		return true, nil
	}
	if !errors.Is(err, client.ErrNoNode) && !errors.Is(err, client.ErrBadVersion) {
		return false, err
	}
	return b.removeRemains(ctx)
}

// removeRemains deals with a bid that is gone or that someone has meddled with.
func (b *bid) removeRemains(ctx context.Context) (stood bool, err error) {
	c := b.lock.client
	for {
		// The version is read first, so that it vouches for the later reads.
		var stats [3]*client.Stat
		for i, path := range []string{b.lock.path, b.Node(), b.witness} {
			_, stats[i], err = c.Exists(ctx, path)
			if anothers := path == b.Node() && errors.Is(err, client.ErrNoAuth); err != nil && !anothers {
				return false, err
			}
		}
		dir, holder, witness := stats[0], stats[1], stats[2]
		var ops []client.Op
		if witness != nil {
			b.token.Store(witness.Czxid)
			ops = append(ops, client.DeleteOp(b.witness, client.AnyVersion))
		}
		if stood = dir != nil && holder != nil && holder.Czxid == b.token.Load(); stood {
			ops = append(ops, client.CheckOp(b.lock.path, dir.Version), client.DeleteOp(b.Node(), client.AnyVersion))
		}
		if _, err = c.Multi(ctx, ops...); !errors.Is(err, client.ErrNoNode) && !errors.Is(err, client.ErrBadVersion) {
			return stood, err
		}
	}
}
