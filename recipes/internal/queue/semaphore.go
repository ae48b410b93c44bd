package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/internal/contender"
	"github.com/paddock-zk/paddock/recipes/internal/hold"
)

// semaphoreTurn has the first waiter watch all who hold, since any of them may
// leave. Each later one watches the node before its own, which is touched when
// it gets a place.
func (t *ticket) semaphoreTurn(ctx context.Context, list listing, p position, wait bool) (bool, error) {
	switch free := p.ahead < t.me.Limit; {
	case p.stranger != "":
		return false, fmt.Errorf("%q is not waiting for one of %d places: %w", p.stranger, t.me.Limit, client.ErrBadArguments)
	case free && t.baton != nil:
		return t.admit(ctx, t.namesAhead(list))
	case free && p.behind:
		return t.admit(ctx, nil)
	case free:
		return true, nil
	case !wait:
		return false, hold.ErrLocked
	}
	holders, known, err := t.awaitFront(ctx, list, p)
	if known && len(holders) >= t.me.Limit {
		holders, err = t.awaitDeparture(ctx, holders)
	}
	switch {
	case errors.Is(err, client.ErrNoAuth): // a rival's node is private
		return false, t.awaitAnyChange(ctx, p)
	case err != nil || !known || len(holders) >= t.me.Limit:
		return false, err
	}
	return t.admit(ctx, holders)
}

// namesAhead returns the oldest first.
func (t *ticket) namesAhead(list listing) (names []string) {
	for _, other := range contender.Order(list.nodes) {
		if other == t.me {
			break
		}
		names = append(names, other.Node)
	}
	return names
}

// awaitFront waits until the ticket may be the first waiter. In a long queue it
// then tries to name all who can still be ahead; a short one is listed instead.
func (t *ticket) awaitFront(ctx context.Context, list listing, p position) (holders []string, known bool, err error) {
	if p.ahead == t.me.Limit {
		if t.isLong(len(list.nodes)) {
			return t.namesAhead(list), true, nil
		}
		return nil, false, t.awaitAnyChange(ctx, p)
	}
	_, stat, watch, err := t.session.GetW(ctx, client.Join(t.queue.Path, p.nearest.Node))
	defer watch.Stop()
	wasTouched := err == nil && stat.Version > 0
	if err == nil && !wasTouched {
		_, err = t.await(ctx, watch.C)
	}
	if err = nilIfMissing(err); err == nil && t.isLong(p.ahead) {
		holders, known, err = t.takeBaton(ctx, p.nearest.Node)
	}
	if err == nil && !known && wasTouched { // perhaps by an operator, so it may stay so
		err = t.awaitAnyChange(ctx, p)
	}
	return holders, known, err
}

// awaitAnyChange waits for anyone to come or go, unless p is out of date.
func (t *ticket) awaitAnyChange(ctx context.Context, p position) error {
	nodes, _, watch, err := t.session.ChildrenW(ctx, t.queue.Path)
	defer watch.Stop()
	if err != nil || t.position(listing{nodes: nodes}).ahead < p.ahead {
		return lostIfMissing(err)
	}
	_, err = t.await(ctx, watch.C)
	return err
}

// awaitDeparture waits for news of the holders, and returns those who may remain.
func (t *ticket) awaitDeparture(ctx context.Context, holders []string) ([]string, error) {
	events := make(chan client.Event, len(holders))
	for i := 0; i < len(holders) && len(events) == 0; i++ {
		_, _, watch, err := t.session.GetW(ctx, client.Join(t.queue.Path, holders[i]))
		if errors.Is(err, client.ErrNoNode) {
			return slices.Delete(holders, i, i+1), nil
		} else if err != nil {
			return holders, err
		}
		defer watch.Stop()
		watch.Notify(func(event client.Event) { events <- event })
	}
	event, err := t.await(ctx, events)
	return slices.DeleteFunc(holders, func(name string) bool {
		return event.Type == client.EventDeleted && event.Path == client.Join(t.queue.Path, name)
	}), err
}

// admit takes a free place. Its touch wakes the next waiter, and proves that the
// ticket's node is still there. Only a baton needs the holders' names.
func (t *ticket) admit(ctx context.Context, holders []string) (bool, error) {
	t.watch.Stop()
	t.watch = nil
	ops := []client.Op{client.SetOp(t.Node(), t.queue.Payload, client.AnyVersion)}
	if t.baton != nil {
		ops = append(ops, t.passBaton(append(holders, t.me.Node)...))
	}
	results, err := t.session.Multi(ctx, ops...)
	switch {
	case err == nil:
		t.token = results[0].Stat.Czxid
		return true, nil
	case len(ops) > 1 || errors.Is(err, client.ErrOutcomeUnknown):
		return false, nil // the next try has no baton to go wrong
	}
	return false, lostIfMissing(err)
}
