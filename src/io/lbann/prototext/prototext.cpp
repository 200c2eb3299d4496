#include "io/lbann/prototext/field.hpp"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <memory>

#include "io/lbann/prototext/schema.hpp"

namespace pragmanet::lbann {
namespace {

namespace pb = google::protobuf;
using Declaration = pb::FieldDescriptorProto;
using Locations = pb::TextFormat::ParseInfoTree;

pb::FileDescriptorProto declarations_of(const Schema& schema) {
  static const std::map<std::string, Declaration::Type> scalars{{"int", Declaration::TYPE_INT64},
                                                                {"real", Declaration::TYPE_DOUBLE},
                                                                {"bool", Declaration::TYPE_BOOL},
                                                                {"text", Declaration::TYPE_BYTES}};
  pb::FileDescriptorProto file;
  file.set_name("schema");
  file.add_message_type()->set_name("empty");
  for (const auto& [name, fields] : schema) {
    pb::DescriptorProto& message = *file.add_message_type();
    message.set_name(name);
    for (std::string entry : split(fields, ' ')) {
      Declaration& field = *message.add_field();
      field.set_number(message.field_size());
      field.set_label(std::erase(entry, '*') > 0 ? Declaration::LABEL_REPEATED : Declaration::LABEL_OPTIONAL);
      field.set_name(split(entry, ':').front());
      const std::string type = split(entry, ':').back();
      field.set_type(scalars.contains(type) ? scalars.at(type) : Declaration::TYPE_MESSAGE);
      if (!scalars.contains(type)) field.set_type_name(schema.contains(type) ? type : "empty");
    }
  }
  return file;
}

/// The parser's first complaint.
struct Complaint final : pb::io::ErrorCollector {
  void AddError(int at_line, int at_column, const std::string& message) override {
    if (!text.empty()) return;
    place = {at_line + 1, at_column};
    text = message;
  }

  std::pair<Index, Index> place;
  std::string text;
};

/// The complaint about an unknown field becomes a refusal, since LBANN may well have that field.
std::string reworded(const std::string& complaint, const pb::DescriptorPool& pool) {
  const std::vector<std::string> parts = split(complaint, '"');
  if (parts.size() != 5 || parts[0] != "Message type " || parts[2] != " has no field named ")
    return "this is not valid prototext: " + complaint;
  const pb::Descriptor& message = *pool.FindMessageTypeByName(parts[1]);
  if (message.field_count() == 0)
    return fmt::format("'{}' is not supported, nor is any other field here", parts[3]);
  std::vector<std::string> names(message.field_count());
  for (int i = 0; i < message.field_count(); ++i) names[i] = message.field(i)->name();
  return fmt::format("'{}' is not supported here; the nearest name that is would be '{}'", parts[3],
                     nearest(parts[3], names));
}

std::string text_of(const pb::Message& message, const pb::FieldDescriptor* field) {
  const pb::Reflection& values = *message.GetReflection();
  const auto digits = [](auto number) { return number == 0 ? std::string() : fmt::format("{}", number); };
  switch (field->type()) {
    case pb::FieldDescriptor::TYPE_INT64: return digits(values.GetInt64(message, field));
    case pb::FieldDescriptor::TYPE_DOUBLE: return digits(values.GetDouble(message, field));
    case pb::FieldDescriptor::TYPE_BOOL: return digits(values.GetBool(message, field));
    default: return values.GetString(message, field);
  }
}

void copy_fields(const pb::Message& message, const Locations& locations, Field& parent) {
  const pb::Reflection& values = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> present;
  values.ListFields(message, &present);
  std::multimap<Index, Field> by_line;
  for (const pb::FieldDescriptor* descriptor : present) {
    Index line = parent.line;
    const bool repeats = descriptor->is_repeated();
    for (int i = 0; i < (repeats ? values.FieldSize(message, descriptor) : 1); ++i) {
      const int index = repeats ? i : -1;
      // A list in brackets has only one location, so the rest of it stays on that line.
      line = std::max<Index>(locations.GetLocation(descriptor, index).line + 1, line);
      Field& field = by_line.emplace(line, Field{parent.file, line, descriptor->name()})->second;
      if (descriptor->message_type() == nullptr) {
        field.text = text_of(message, descriptor);
      } else {
        copy_fields(repeats ? values.GetRepeatedMessage(message, descriptor, i)
                            : values.GetMessage(message, descriptor),
                    *locations.GetTreeForNested(descriptor, index), field);
      }
    }
  }
  for (auto& entry : by_line) parent.fields.push_back(std::move(entry.second));
}

/// Nothing if there is a complaint.
std::optional<Field> parse(const std::string& text, const std::string& file, const Schema& schema,
                           Complaint& complaint) {
  pb::DescriptorPool pool;
  const pb::Descriptor* root = pool.BuildFile(declarations_of(schema))->FindMessageTypeByName("file");
  pb::DynamicMessageFactory factory;
  const std::unique_ptr<pb::Message> message(factory.GetPrototype(root)->New());
  Locations locations;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&complaint);
  parser.WriteLocationsTo(&locations);
  if (!parser.ParseFromString(text, message.get())) {
    complaint.text = reworded(complaint.text, pool);
    return std::nullopt;
  }
  Field whole{file};
  copy_fields(*message, locations, whole);
  return whole;
}

}  // namespace

Field read_prototext(const Path& path) {
  std::string text(without_bom(read_file(path, limits::kModelFile)));
  if (text.find('\0') != std::string::npos)
    throw Error("{} is not UTF-8 text; save it in that encoding", path.string());
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  // The schema that gets furthest is that of the file's version.
  std::pair<Index, Index> furthest{-1, 0};
  std::string fault;
  for (const Schema& schema : schemas()) {
    Complaint complaint;
    if (std::optional<Field> whole = parse(text, path.string(), schema, complaint)) return std::move(*whole);
    if (complaint.place <= furthest) continue;
    furthest = complaint.place;
    fault = complaint.text;
  }
  throw Error("{}:{}: {}", path.string(), furthest.first, fault);
}

}  // namespace pragmanet::lbann
