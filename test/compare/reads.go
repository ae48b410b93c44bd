//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
)

func readDuels(ctx context.Context, b *bed) (duels []duel, err error) {
	for _, callers := range []int{1, 256} {
		r, err := b.rates(ctx, callers, libraryReads, ourReads)
		if err != nil {
			return nil, err
		}
		duels = append(duels, duel{label: fmt.Sprintf(", %d at a time", callers), peer: "go-zookeeper alone", theirs: r[0], ours: r[1]})
	}
	return duels, nil
}

func ourReads(ctx context.Context, t trial) (float64, error) {
	clients, hangUp, err := t.connect(ctx, 1)
	defer hangUp()
	if err != nil {
		return 0, err
	}
	return t.rate(ctx, slices.Repeat([]cycle{func(ctx context.Context) error {
		_, _, err := clients[0].Get(ctx, "/")
		return err
	}}, t.size)...)
}

func libraryReads(ctx context.Context, t trial) (float64, error) {
	conns, hangUp, err := t.connectLibrary(1)
	defer hangUp()
	if err != nil {
		return 0, err
	}
	return t.rate(ctx, slices.Repeat([]cycle{func(context.Context) error {
		_, _, err := conns[0].Get("/")
		return err
	}}, t.size)...)
}
