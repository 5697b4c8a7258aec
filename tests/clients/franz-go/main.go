// A batching worker on franz-go, with its default assignor. tests/kafka/tests/consumer/rebalances.rs describes the program.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func work(membership context.Context, name string, store *os.File, brokers, topic string) {
	// A commit fails during a rebalance. The one before a partition goes then covers that batch too.
	commit := func(_ context.Context, client *kgo.Client, _ map[string][]int32) {
		_ = client.CommitUncommittedOffsets(context.Background())
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.ConsumerGroup(topic),
		kgo.ConsumeTopics(topic),
		kgo.DisableAutoCommit(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsRevoked(commit),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer client.CloseAllowingRebalance()
	for membership.Err() == nil {
		var rows []byte
		client.PollFetches(membership).EachRecord(func(record *kgo.Record) {
			rows = fmt.Appendf(rows, "%s %d %d\n", name, record.Partition, record.Offset)
		})
		time.Sleep(200 * time.Millisecond)
		if _, err := store.Write(rows); err != nil {
			log.Fatal(err)
		}
		client.AllowRebalance()
		commit(membership, client, nil)
	}
}

func main() {
	store, err := os.OpenFile(os.Args[2], os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		membership, leave := context.WithCancel(context.Background())
		go func() {
			input.Scan()
			leave()
		}()
		work(membership, os.Args[1], store, os.Args[3], os.Args[4])
		fmt.Println("left")
	}
}
