//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/paddock-zk/paddock/client"
	"github.com/paddock-zk/paddock/recipes/config"
	"github.com/paddock-zk/paddock/recipes/registry"
)

// untilSeen is the cycle of making the n-th change and waiting for a watcher to report it.
func untilSeen(seen <-chan struct{}, change func(ctx context.Context, n int) error) cycle {
	n := 0
	return func(ctx context.Context) error {
		n++
		if err := change(ctx, n); err != nil {
			return err
		}
		select {
		case <-seen:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func reloadDuels(ctx context.Context, b *bed) ([]duel, error) {
	r, err := b.rates(ctx, 1, b.curator.recipe("reload"), reload(config.WithHistory(0)), b.curator.recipe("history"), reload())
	if err != nil {
		return nil, err
	}
	const plain = "setData and CuratorCache"
	return []duel{
		{label: ": Publish with no history", peer: plain, unit: seconds, theirs: 1 / r[0], ours: 1 / r[1]},
		{label: ": Publish", peer: "the same history with Curator", unit: seconds, theirs: 1 / r[2], ours: 1 / r[3]},
		{label: ": Publish", peer: plain, unit: seconds, theirs: 1 / r[0], ours: 1 / r[3]},
	}, nil
}

func reload(options ...config.Option) recipe {
	return func(ctx context.Context, t trial) (float64, error) {
		clients, hangUp, err := t.connect(ctx, 2)
		defer hangUp()
		if err != nil {
			return 0, err
		}
		writer, watcher, path := clients[0], clients[1], t.path+"/value"
		if _, err := config.Publish(ctx, watcher, path, []byte("first")); err != nil {
			return 0, err
		}
		value, err := config.Watch[[]byte](ctx, watcher, path)
		if err != nil {
			return 0, err
		}
		seen := make(chan struct{}, 1)
		value.Subscribe(func(_, _ []byte) { seen <- struct{}{} })
		return t.rate(ctx, untilSeen(seen, func(ctx context.Context, n int) error {
			_, err := config.Publish(ctx, writer, path, fmt.Appendf(nil, "%0*d", usualValue, n), options...)
			return err
		}))
	}
}

func registryDuels(ctx context.Context, b *bed) (duels []duel, err error) {
	for _, instances := range []int{10, 5000} {
		r, err := b.rates(ctx, instances, amongOthers(b.curator.recipe("update")), amongOthers(watched(updateInstance)),
			amongOthers(b.curator.recipe("visit")), amongOthers(watched(visit)))
		if err != nil {
			return nil, err
		}
		duels = append(duels,
			duel{label: fmt.Sprint(" updated, among ", instances), peer: "ServiceCache", unit: seconds, theirs: 1 / r[0], ours: 1 / r[1]},
			duel{label: fmt.Sprint(" comes and goes, among ", instances), peer: "ServiceCache", unit: seconds, theirs: 1 / r[2], ours: 1 / r[3]})
	}
	return duels, nil
}

// amongOthers lists all the instances of the service "api" but the one that the recipe registers.
func amongOthers(run recipe) recipe {
	return func(ctx context.Context, t trial) (float64, error) {
		clients, hangUp, err := t.connect(ctx, 1)
		defer hangUp()
		if err != nil {
			return 0, err
		}
		ops := []client.Op{client.CreateOp(t.path, nil, client.Persistent), client.CreateOp(t.path+"/api", nil, client.Persistent)}
		for i := range t.size - 1 {
			data := fmt.Appendf(nil, `{"name":"api","id":"%036d","address":"127.0.0.1","port":%d,"serviceType":"DYNAMIC"}`, i, i+1)
			ops = append(ops, client.CreateOp(fmt.Sprintf("%s/api/%036d", t.path, i), data, client.Ephemeral))
		}
		for batch := range slices.Chunk(ops, 500) {
			if _, err := clients[0].Multi(ctx, batch...); err != nil {
				return 0, err
			}
		}
		return run(ctx, t)
	}
}

var instance = registry.Instance{Name: "api", Address: "127.0.0.1", Port: 1}

// watched registers the last instance, and times a cycle of changes that another session watches.
func watched(changes func(r *registry.Registry, last *registry.Entry, seen <-chan struct{}) cycle) recipe {
	return func(ctx context.Context, t trial) (float64, error) {
		clients, hangUp, err := t.connect(ctx, 2)
		defer hangUp()
		if err != nil {
			return 0, err
		}
		services := registry.New(clients[0], t.path)
		last, err := services.Register(ctx, instance)
		if err == nil {
			err = clients[1].Sync(ctx, t.path)
		}
		if err != nil {
			return 0, err
		}
		service, err := registry.New(clients[1], t.path).Watch(ctx, "api")
		if err != nil {
			return 0, err
		}
		seen := make(chan struct{}, 1)
		service.Subscribe(func(registry.Change) { seen <- struct{}{} })
		<-seen // the present instances
		if found := len(service.All()); found != t.size {
			return 0, fmt.Errorf("the watcher has %d of the %d instances", found, t.size)
		}
		return t.rate(ctx, changes(services, last, seen))
	}
}

func updateInstance(_ *registry.Registry, entry *registry.Entry, seen <-chan struct{}) cycle {
	return untilSeen(seen, func(ctx context.Context, n int) error {
		return entry.Update(ctx, func(i *registry.Instance) { i.Port = n%2 + 1 })
	})
}

func visit(services *registry.Registry, _ *registry.Entry, seen <-chan struct{}) cycle {
	var entry *registry.Entry
	come := untilSeen(seen, func(ctx context.Context, _ int) (err error) {
		entry, err = services.Register(ctx, instance)
		return err
	})
	leave := untilSeen(seen, func(ctx context.Context, _ int) error { return entry.Deregister(ctx) })
	return func(ctx context.Context) error {
		if err := come(ctx); err != nil {
			return err
		}
		return leave(ctx)
	}
}
