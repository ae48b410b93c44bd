package queue

import (
	"context"
	"errors"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/contender"
	"github.com/paddock-zk/paddock/recipes/internal/hold"
)

// A turn judges one listing and waits for one change. It reports true if the
// ticket now holds, and false if it takes a new listing to tell.

// position is what stands between a ticket and the lock.
type position struct {
	ahead    int
	blockers int            // those ahead that must leave first
	nearest  contender.Name // the last of them
	behind   bool           // whether anyone is
	stranger string         // one ahead with another limit
}

// position needs no sorting, which keeps long queues cheap.
func (t *ticket) position(list listing) (p position) {
	for _, node := range list.nodes {
		other, ok := contender.Parse(node)
		if !ok || node == t.me.Node {
			continue
		}
		if contender.Compare(other, t.me) > 0 {
			p.behind = true
			continue
		}
		p.ahead++
		if other.Limit != t.me.Limit {
			p.stranger = node
		}
		if t.me.Shared && other.Shared {
			continue
		}
		if p.blockers++; p.blockers == 1 || contender.Compare(other, p.nearest) > 0 {
			p.nearest = other
		}
	}
	return p
}

// lockTurn has a writer watch the node just before its own, and a reader the
// nearest writer before it.
func (t *ticket) lockTurn(ctx context.Context, _ listing, p position, wait bool) (bool, error) {
	if p.blockers == 0 {
		return true, nil
	} else if !wait {
		return false, hold.ErrLocked
	}
	// The nearest blocker may give up rather than hold, so as a rule its going proves nothing.
	isNext := p.blockers == 1 && (t.me.Shared || !p.nearest.MayDowngrade) && p.nearest.Node != contender.Unfair
	skipsListing := isNext || t.isLong(p.ahead)
	// Events come in order only on one connection.
	disconnected := t.session.Disconnected()
	if skipsListing {
		if err := t.watchSelf(ctx); err != nil {
			return false, err
		}
	}
	if gone, err := t.awaitRival(ctx, p.nearest.Node); !gone || !skipsListing {
		return false, err
	}
	if !isNext {
		if remaining, found, err := t.takeBaton(ctx, p.nearest.Node); !found || len(remaining) > 0 {
			return false, err
		}
	}
	select {
	case <-disconnected:
		return false, nil
	default:
		return len(t.watch.C) == 0, nil
	}
}

func (t *ticket) awaitRival(ctx context.Context, name string) (gone bool, err error) {
	watch, err := hold.WatchRival(ctx, t.session, t.queue.Path, name)
	if err != nil {
		return errors.Is(err, client.ErrNoNode), nilIfMissing(err)
	}
	defer watch.Stop()
	event, err := t.await(ctx, watch.C)
	return event.Type == client.EventDeleted && event.Path == client.Join(t.queue.Path, name), err
}
