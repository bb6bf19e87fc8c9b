#include "stream_anomaly/ledger.hpp"

#include <charconv>

#include "common/process.hpp"
#include "stream_anomaly/output_field.hpp"

namespace anomaly {
namespace {

constexpr std::size_t batch_bytes = std::size_t{256} << 10;

}  // namespace

void Ledger::start(const app::Output& output) {
  output_ = output;
  if (output.to_nats) open_output();
  if (!output.wanted()) app::write_stdout("series,timestamp,value,score\n");
}

void Ledger::open_output() {
  if (sink_ || !output_.wanted()) return;
  const std::lock_guard lock(mutex_);
  sink_ = output_.open<StoredRow>();
}

void Ledger::check_output() const {
  if (sink_) {
    sink_->write({});
  } else if (!output_.wanted() && app::stdout_closed()) {
    throw app::OutputClosed();
  }
}

void Ledger::flush_output() const {
  std::unique_lock lock(mutex_);
  const auto sink = sink_;
  lock.unlock();
  if (sink) sink->flush();
}

std::uint16_t Ledger::add(std::string_view series, std::string_view printed,
                          const Reading& reading) {
  Batch& batch = batches_[sealed_ % batches];
  if (output_.wanted()) {
    const StoredRow row = to_store(series, reading);
    open_output();
    batch.rows.push_back(row);
  } else {
    batch.text += printed;
    batch.text += ',';
    append_field(batch.text, reading.timestamp);
    batch.text += ',';
    batch.text += reading.number.text;
    batch.text += ',';
    batch.ends.push_back(batch.text.size());
  }
  return sealed_ % batches * batch_rows + batch.size() - 1;
}

bool Ledger::full() const {
  const Batch& batch = batches_[sealed_ % batches];
  return batch.size() == batch_rows || batch.text.size() >= batch_bytes;
}

bool Ledger::seal(int partitions) {
  Batch& batch = batches_[sealed_ % batches];
  batch.scores.assign(batch.size(), -1);
  batch.open_partitions = partitions;
  std::unique_lock lock(mutex_);
  ++sealed_;
  freed_.wait(lock, [&] { return abandoned_ || sealed_ - printed_ < batches; });
  return !abandoned_;
}

void Ledger::take(std::span<const Score> scores) {
  std::unique_lock lock(mutex_);
  const std::uint64_t sealed = sealed_;
  lock.unlock();

  for (const Score& score : scores) {
    Batch& batch = batches_[score.ticket / batch_rows];
    if (score.wanted) batch.scores[score.ticket % batch_rows] = score.value;
    if (score.closes_batch) --batch.open_partitions;
  }
  while (printed_ != sealed && batches_[printed_ % batches].open_partitions == 0) {
    Batch& batch = batches_[printed_ % batches];
    sink_ ? store(batch, *sink_) : print(batch);
    lock.lock();
    ++printed_;
    lock.unlock();
    freed_.notify_one();
  }
}

void Ledger::print(Batch& batch) {
  lines_.clear();
  for (std::size_t row = 0; row < batch.ends.size(); ++row) {
    if (batch.scores[row] < 0) continue;
    const std::size_t start = row == 0 ? 0 : batch.ends[row - 1];
    lines_.append(batch.text, start, batch.ends[row] - start);
    char digits[32];
    lines_.append(digits, std::to_chars(digits, std::end(digits), batch.scores[row]).ptr - digits);
    lines_ += '\n';
  }
  batch.text.clear();
  batch.ends.clear();
  app::write_stdout(lines_);
}

void Ledger::store(Batch& batch, const hoststream::Sink<StoredRow>& sink) {
  for (std::size_t row = 0; row < batch.rows.size(); ++row) {
    batch.rows[row].score = batch.scores[row];
  }
  std::erase_if(batch.rows, [](const StoredRow& row) { return row.score < 0; });
  sink.write(batch.rows);
  batch.rows.clear();
}

void Ledger::abandon() {
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
  freed_.notify_one();
}

bool Ledger::abandoned() const {
  const std::lock_guard lock(mutex_);
  return abandoned_;
}

}  // namespace anomaly
