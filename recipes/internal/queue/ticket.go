package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/contender"
	"github.com/paddock-zk/paddock/recipes/internal/hold"
)

// briefWait is how long a waiter goes without a watch on its own node, if it
// will see that node in a listing before it holds.
const briefWait = 100 * time.Millisecond

// ticket is one contender's place in a queue. It is a hold.Claim.
type ticket struct {
	queue     *Queue
	session   *client.Session
	id        string
	me        contender.Name // zero until the node is known
	uncertain bool           // a create went unanswered
	token     int64
	watch     *client.Watch // on the ticket's own node, or nil
	baton     *baton        // read while waiting, and passed on by a holder
	won       bool
	removing  sync.Mutex // a claim that is lost as it wins is removed from two sides
}

// listing is the children of the queue's path at one moment.
type listing struct {
	nodes []string
	stat  *client.Stat
}

func (t *ticket) Node() string { return client.Join(t.queue.Path, t.me.Node) }

func (t *ticket) Guard() []client.Op {
	return []client.Op{client.CheckOp(t.Node(), client.AnyVersion)}
}

// contend takes a ticket from nothing to a hold.
func (t *ticket) contend(ctx context.Context, wait bool) (hold.Hold, error) {
	list, err := t.join(ctx)
	if err != nil {
		return nil, err
	}
	if t.me.Sequence < 0 || t.me.Sequence >= sequenceLimit {
		return nil, errExhausted
	}
	turn := t.lockTurn
	if t.me.Limit > 0 {
		turn = t.semaphoreTurn
	}
	for {
		p := t.position(list)
		if t.token == 0 && !p.behind && !t.queue.ExactToken {
			// The last in line: every earlier token is below Pzxid, and every later node above.
			t.token = list.stat.Pzxid
		}
		if ours, err := turn(ctx, list, p, wait); err != nil {
			return nil, err
		} else if ours {
			return t.grant(ctx)
		}
		if list, err = t.list(ctx); err != nil {
			return nil, err
		}
	}
}

// join creates the ticket's node, exactly once, and returns a listing with it.
func (t *ticket) join(ctx context.Context) (listing, error) {
	q := t.queue
	for {
		created, err := t.session.CreateAndList(ctx, client.Join(q.Path, t.id+q.Marker), q.Payload,
			client.EphemeralSequential, client.WithParents(q.Parents))
		if err == nil {
			t.me, _ = contender.Parse(created.Path[strings.LastIndexByte(created.Path, '/')+1:])
			if created.Siblings == nil {
				return t.list(ctx)
			}
			return listing{created.Siblings, created.Parent}, nil
		}
		if !errors.Is(err, client.ErrOutcomeUnknown) {
			return listing{}, err
		}
		t.uncertain = true
		nodes, stat, err := t.session.Children(ctx, q.Path)
		if err != nil && !errors.Is(err, client.ErrNoNode) {
			return listing{}, err
		}
		if t.recognize(nodes) {
			return listing{nodes, stat}, nil
		}
	}
}

// recognize looks for the node whose creation went unanswered.
func (t *ticket) recognize(nodes []string) bool {
	i := slices.IndexFunc(nodes, func(node string) bool { return strings.HasPrefix(node, t.id) })
	if i >= 0 {
		t.me, _ = contender.Parse(nodes[i])
	}
	return i >= 0
}

func (t *ticket) list(ctx context.Context) (listing, error) {
	nodes, stat, err := t.session.Children(ctx, t.queue.Path)
	if err == nil && !slices.Contains(nodes, t.me.Node) {
		err = hold.ErrLost
	}
	return listing{nodes, stat}, lostIfMissing(err)
}

// watchSelf makes sure of a watch on the ticket's own node, and of its token.
func (t *ticket) watchSelf(ctx context.Context) error {
	if t.watch != nil && len(t.watch.C) == 0 {
		return nil
	}
	_, stat, watch, err := t.session.GetW(ctx, t.Node())
	if t.watch = watch; err == nil {
		t.token = stat.Czxid
	}
	return lostIfMissing(err)
}

// await waits for one of events. It gives a zero event if the ticket's own
// node needs a look instead.
func (t *ticket) await(ctx context.Context, events <-chan client.Event) (client.Event, error) {
	if t.watch == nil {
		select {
		case event := <-events:
			return event, event.Err
		case <-time.After(briefWait):
		case <-ctx.Done():
		}
		if err := t.watchSelf(ctx); err != nil {
			return client.Event{}, err
		}
	}
	select {
	case event := <-events:
		return event, event.Err
	case event := <-t.watch.C:
		t.watch = nil
		return client.Event{}, event.Err
	case <-ctx.Done():
		return client.Event{}, ctx.Err()
	}
}

func (t *ticket) grant(ctx context.Context) (hold.Hold, error) {
	if t.token == 0 {
		if err := t.watchSelf(ctx); err != nil {
			return nil, err
		}
	}
	t.won = true
	return hold.Grant(ctx, hold.Win{
		Client: t.queue.Client, Session: t.session, Path: t.queue.Path, Claim: t, Token: t.token, Watch: t.watch,
	})
}

// succeed puts the ticket, whose name is set, in the place of a holder.
func (t *ticket) succeed(ctx context.Context, holder *ticket) (hold.Hold, error) {
	for {
		_, err := t.session.Multi(ctx, client.CreateOp(t.Node(), t.queue.Payload, client.Ephemeral),
			client.DeleteOp(holder.Node(), client.AnyVersion))
		switch {
		case err == nil, errors.Is(err, client.ErrNodeExists): // from an earlier try
			return t.grant(ctx)
		case errors.Is(err, client.ErrNoNode), t.session.Err() != nil:
			return nil, fmt.Errorf("%w: %w", hold.ErrLost, err)
		case !errors.Is(err, client.ErrOutcomeUnknown) || ctx.Err() != nil:
			return nil, err
		}
	}
}

// Remove works in any session, since no other node ever has this name.
func (t *ticket) Remove(ctx context.Context) (stood bool, err error) {
	t.removing.Lock()
	defer t.removing.Unlock()
	c := t.queue.Client
	if t.me.Node == "" {
		nodes, _, err := c.Children(ctx, t.queue.Path)
		if !t.recognize(nodes) {
			return false, nilIfMissing(err)
		}
	}
	if t.baton != nil && t.won {
		if _, err := c.Multi(ctx, client.DeleteOp(t.Node(), client.AnyVersion), t.passBaton()); err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
			return true, err
		}
	}
	err = c.Delete(ctx, t.Node(), client.AnyVersion)
	return err == nil, nilIfMissing(err)
}

func lostIfMissing(err error) error {
	if errors.Is(err, client.ErrNoNode) {
		return hold.ErrLost
	}
	return err
}

func nilIfMissing(err error) error {
	if errors.Is(err, client.ErrNoNode) {
		return nil
	}
	return err
}
