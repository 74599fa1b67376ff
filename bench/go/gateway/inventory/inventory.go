// Package inventory has the messages of examples/gateway/inventory.proto.
package inventory

import "github.com/golang/protobuf/proto"

const GetStock = "/shop.Inventory/GetStock"

type StockRequest struct {
	Product string `protobuf:"bytes,1,opt,name=product,proto3"`
}

func (m *StockRequest) Reset()         { *m = StockRequest{} }
func (m *StockRequest) String() string { return proto.CompactTextString(m) }
func (*StockRequest) ProtoMessage()    {}

type Stock struct {
	Count int64 `protobuf:"varint,1,opt,name=count,proto3"`
}

func (m *Stock) Reset()         { *m = Stock{} }
func (m *Stock) String() string { return proto.CompactTextString(m) }
func (*Stock) ProtoMessage()    {}
