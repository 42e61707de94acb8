// Fits a conversation, streams a reply, asks for proposals and reads an error's reason.
//
//	make clients-go && cd examples/go && go mod tidy && go run .
//
// CONTEXT_ADDRESS, DISTILL_ADDRESS, MODEL and PLEAT_TOKEN replace the defaults below.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	chatv1 "pleat/gen/pleat/chat/v1"
	contextv1 "pleat/gen/pleat/context/v1"
	distillv1 "pleat/gen/pleat/distill/v1"
)

func main() {
	contexts := contextv1.NewContextServiceClient(connect(env("CONTEXT_ADDRESS", "127.0.0.1:50051")))
	distills := distillv1.NewDistillServiceClient(connect(env("DISTILL_ADDRESS", "127.0.0.1:50052")))
	model := env("MODEL", "utility_model")
	ctx := context.Background()
	if token := os.Getenv("PLEAT_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	var orders strings.Builder
	for n := 0; n < 2000; n++ {
		fmt.Fprintf(&orders, "Order %d: lentil soup, delivered.\n", n)
	}
	call := &chatv1.ToolCall{Id: "call-1", Name: "list_orders", Arguments: "{}"}
	conversation := &chatv1.Conversation{
		Scope: &chatv1.Scope{Tenant: "example", User: "go"},
		Id:    "chat-1",
		Messages: []*chatv1.Message{
			{Role: chatv1.Role_ROLE_USER, Content: proto.String("I am vegetarian. What do I usually order?")},
			{Role: chatv1.Role_ROLE_ASSISTANT, ToolCalls: []*chatv1.ToolCall{call}},
			{Role: chatv1.Role_ROLE_TOOL, ToolCallId: call.Id, Content: proto.String(orders.String())},
		},
	}
	prompt := &contextv1.Prompt{Conversation: conversation, Model: model, Window: proto.Int32(2000)}

	// Fit is for a gateway that calls the model itself: it sends Messages.
	fitted, err := contexts.Fit(ctx, &contextv1.FitRequest{Prompt: prompt})
	check(err)
	report := fitted.Report
	fmt.Printf("Fit: %d messages, %d of %d tokens\n", len(fitted.Messages), report.TokensAfter, report.Window)

	// Chat fits, calls the model and recovers from a refusal.
	stream, err := contexts.Chat(ctx, &contextv1.ChatRequest{Prompt: prompt})
	check(err)
	for {
		event, err := stream.Recv()
		if err == io.EOF {
			break
		}
		check(err)
		fmt.Print(event.GetDelta().GetText())
		if done := event.GetDone(); done != nil {
			fmt.Printf("\nFinished: %s\n", done.FinishReason)
		}
	}

	proposed, err := distills.Propose(ctx, &distillv1.ProposeRequest{Conversation: conversation, Model: model})
	check(err)
	for _, proposal := range proposed.Proposals {
		fmt.Printf("Proposed: %s = %s\n", proposal.Name, proposal.Value)
	}

	// It has no conversation.
	_, err = contexts.Fit(ctx, &contextv1.FitRequest{Prompt: &contextv1.Prompt{Model: model}})
	fmt.Printf("Refused: %s: %s\n", reason(err), status.Convert(err).Message())
}

// reason is empty for an error from gRPC itself, or from a proxy.
func reason(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.Reason
		}
	}
	return ""
}

// Dial and WithInsecure work in every grpc-go 1.x. From 1.63 on, prefer NewClient.
func connect(address string) *grpc.ClientConn {
	largeReplies := grpc.MaxCallRecvMsgSize(128 << 20) // A fitted chat can be over the default 4 MB.
	connection, err := grpc.Dial(address, grpc.WithInsecure(), grpc.WithDefaultCallOptions(largeReplies))
	check(err)
	return connection
}

func env(name, fallback string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	return fallback
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
