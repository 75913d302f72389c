<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dflow</groupId>
    <artifactId>dflow-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>dflow-cpu</artifactId>
  <description>The CPU backend: dflow's C kernels, and oneDNN.</description>

  <dependencies>
    <dependency>
      <groupId>dflow</groupId>
      <artifactId>dflow-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>dflow</groupId>
      <artifactId>dflow-native</artifactId>
      <version>${project.version}</version>
      <classifier>${native.platform}</classifier>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>dnnl</artifactId>
      <version>${dnnl.version}</version>
    </dependency>
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>dnnl</artifactId>
      <version>${dnnl.version}</version>
      <classifier>${native.platform}</classifier>
    </dependency>
    <!-- The oneDNN preset does not load without OpenCL, even for CPU work. -->
    <dependency>
      <groupId>org.bytedeco</groupId>
      <artifactId>opencl</artifactId>
      <version>${opencl.version}</version>
      <classifier>${native.platform}</classifier>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource><directory>src/main/resources</directory></resource>
      <resource>
        <directory>../notices</directory>
        <includes>
          <include>dflow-cpu.txt</include>
          <include>licenses/Apache-2.0.txt</include>
          <include>licenses/oneDNN*.txt</include>
          <include>licenses/GPL-3.0.txt</include>
          <include>licenses/GCC-exception-3.1.txt</include>
          <include>licenses/LLVM-OpenMP.txt</include>
        </includes>
        <targetPath>META-INF/dflow-notices</targetPath>
      </resource>
    </resources>
  </build>
</project>
